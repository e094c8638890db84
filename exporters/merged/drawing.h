#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/annotate.h"
#include "analysis/result.h"
#include "exporters/chrome.h"
#include "exporters/merged/trace_marks.h"

namespace nccltap {

// Draws a run's rows on the aligned clock, with what only a view of all ranks adds: the report's
// names for communicators, steps, and who waited for whom.
class MergedDrawing {
 public:
  MergedDrawing(const analysis::Result& result, ChromeWriter& writer);

  void write_row(const Process& process, const Row& row, const analysis::Annotation& annotation);
  // After the last row. The arguments and the result are those of TraceMarks::write.
  std::int64_t finish(std::span<RowSource* const> sources, bool is_excerpt, std::size_t most_marks);

 private:
  struct Arrival {
    analysis::RowPlace place;
    chrome::Slice slice;
    std::int64_t time_ns = 0;
  };

  struct Waiter {
    analysis::RowPlace awaited;
    chrome::Slice slice;
    std::optional<std::int64_t> wait_ns;
  };

  void write_waits();

  ChromeWriter& writer_;
  std::map<CommId, std::string> comm_names_;
  TraceMarks marks_;
  // Either end of a wait may come first, or not at all.
  std::vector<Arrival> arrivals_;
  std::vector<Waiter> waiters_;
};

}  // namespace nccltap
