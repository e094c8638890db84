#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "analysis/result.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// Gathers the grid of lateness by rank and time.
class LatenessMap {
 public:
  explicit LatenessMap(const Study& study);

  // Different seats may come at once.
  void add(int seat, double when, double lateness) {
    Run& run = runs_[seat];
    if (when < run.from || when >= run.from + column_ns_) {
      move_to(seat, when);
    }
    ++run.count;
    run.sum += lateness;
  }
  [[nodiscard]] LatenessGrid grid();

 private:
  // A seat's latest column, kept apart so that threads seldom meet in the cells.
  struct Run {
    double from = 0;
    int column = 0;
    std::int64_t count = 0;
    double sum = 0;
  };
  struct Cell {
    std::atomic<std::int64_t> count = 0;
    std::atomic<std::int64_t> sum = 0;
  };

  void move_to(int seat, double when);
  void flush(int seat);

  const Study& study_;
  int columns_ = 1;
  double column_ns_ = 1;
  std::vector<Run> runs_;
  // By rank, then column.
  std::vector<Cell> cells_;
};

}  // namespace nccltap::analysis
