#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "analysis/result.h"
#include "analysis/run/runs.h"
#include "report/frames.h"
#include "report/sentences/verdict.h"

namespace nccltap::report {

// What every form of the report is made from.
struct Report {
  analysis::Result result;
  Verdict verdict;
  // All runs of the input, oldest first, and the one that was analysed. Their sources are not read.
  std::vector<analysis::Run> runs;
  std::size_t chosen = 0;
  // Files that were recognised but could not be used, each with its cause.
  std::vector<std::string> unusable_files;
  // Of the result's stacks, and in sentences why some frames have none.
  Symbols symbols;
  std::string unnamed_frames;

  [[nodiscard]] const analysis::Run& run() const { return runs.at(chosen); }
};

}  // namespace nccltap::report
