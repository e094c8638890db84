#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "analysis/annotate.h"
#include "exporters/chrome.h"
#include "exporters/merged/row_steps.h"
#include "model/row.h"

namespace nccltap {

// The ranges, steps and memory that go with the rows of a merged trace. Where a process has no
// marks of steps, its rows give them.
class TraceMarks {
 public:
  // For each row that the trace shows.
  void note_row(const Process& process, const Row& row, const analysis::Annotation& annotation);

  // Writes the marks of the processes that have rows. With `is_excerpt`, only those at the time of
  // their rows. Returns how many were left out for being beyond `most`.
  std::int64_t write(std::span<RowSource* const> sources, bool is_excerpt, std::size_t most,
                     ChromeWriter& writer) const;

 private:
  struct Point {
    std::int64_t time_ns = 0;
    std::int64_t shift_ns = 0;
  };

  // A process's first and last row, on its own clock.
  struct Extent {
    Point first;
    Point last;
    std::int64_t end_ns = 0;

    [[nodiscard]] std::int64_t aligned(std::int64_t time_ns) const;
  };

  std::map<const Process*, Extent> extents_;
  RowSteps row_steps_;
};

}  // namespace nccltap
