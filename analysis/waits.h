#pragma once

#include <cstdint>
#include <vector>

#include "analysis/entry.h"
#include "analysis/result.h"
#include "analysis/split.h"
#include "analysis/stages.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// Sums wait and transfer for the tables.
class Waits {
 public:
  explicit Waits(const Study& study) : study_(study), seats_(study.layout.seats.size()) {}

  // Different communicators may come at once.
  void add(const Match& match, const Split& split);

  // The result's ranks and communicators must still be in the layout's order.
  void fill(const Stages& stages, Result& result) const;

 private:
  struct SeatWaits {
    std::int64_t rows = 0;
    std::int64_t times_last = 0;
    double wait = 0;
    double transfer = 0;
    // The others' waits in the collectives that it reached last.
    double awaited = 0;
  };

  const Study& study_;
  std::vector<SeatWaits> seats_;
};

}  // namespace nccltap::analysis
