#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "report/report.h"
#include "report/sentences/notes.h"
#include "report/table.h"

// The words that the text and the HTML report share.
namespace nccltap::report {

struct Labelled {
  std::string label;
  std::string text;
  // A stack to show under it, innermost first.
  std::vector<std::string> frames;
};

// The GPU models of the run's ranks, each once.
[[nodiscard]] std::vector<std::string> gpu_models(const analysis::Result& result);

// "train.py: 4 ranks on 1 host (NVIDIA H100)".
[[nodiscard]] std::string title_of(const Report& report);

// What was recorded, and how completely.
[[nodiscard]] std::vector<Labelled> coverage_of(const Report& report);

[[nodiscard]] std::vector<NoteText> analysis_notes_of(const Report& report);
// Those, and the files that could not be used.
[[nodiscard]] std::vector<std::string> notes_of(const Report& report);

// Otherwise they are only the members of a slow communicator, or the whole job.
[[nodiscard]] bool blames_its_ranks(const analysis::Finding& finding);

// "Slow group".
[[nodiscard]] std::string heading_of(const analysis::Finding& finding);

// The evidence under a finding's summary.
[[nodiscard]] std::vector<Labelled> details_of(const analysis::Finding& finding,
                                               const Report& report);

[[nodiscard]] std::string runs_text(std::size_t runs, std::size_t chosen);
// Numbered from 1, as --run takes them. The newest and the chosen one are always among the rows.
[[nodiscard]] Table runs_table(std::span<const analysis::Run> runs, std::size_t chosen,
                               std::size_t most_rows);

// "12.345 s", since the run's first operation.
[[nodiscard]] std::string time_in_run(const analysis::Result& result, std::int64_t time_ns);

}  // namespace nccltap::report
