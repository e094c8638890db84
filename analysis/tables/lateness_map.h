#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "analysis/match/entry.h"
#include "analysis/result.h"
#include "analysis/run/scanned_job.h"
#include "analysis/run/stages.h"

namespace nccltap::analysis {

// Gathers the grid of lateness by rank and time.
class LatenessMap {
 public:
  LatenessMap(const ScannedJob& job, const Stages& stages);

  // Different communicators may come at once.
  void add(const Match& match);
  [[nodiscard]] LatenessGrid grid();

 private:
  // An endpoint's latest column, kept apart so that threads seldom meet in the cells.
  struct ColumnSums {
    double from = 0;
    int column = 0;
    std::int64_t count = 0;
    double sum = 0;
  };
  struct Cell {
    std::atomic<std::int64_t> count = 0;
    std::atomic<std::int64_t> sum = 0;
  };

  void move_to(int endpoint, double when);
  void flush(int endpoint);

  const ScannedJob& job_;
  const Stages& stages_;
  int columns_ = 1;
  double column_ns_ = 1;
  std::vector<ColumnSums> runs_;
  // By rank, then column.
  std::vector<Cell> cells_;
};

}  // namespace nccltap::analysis
