#pragma once

#include <functional>
#include <vector>

#include "analysis/delay/model.h"

namespace nccltap::analysis::delay {

// The one test that names a rank: is its excess more than shuffling the ranks of each step gives?
class ChanceTest {
 public:
  using Excess = std::function<double(const RankStep&)>;

  // `tries` is how many such excesses there were to choose from.
  ChanceTest(const Model& model, Excess excess_of, double tries);

  [[nodiscard]] bool is_beyond_chance(int rank) const;
  // It could not pass, however slow it were.
  [[nodiscard]] bool needs_more_steps(int rank) const;

 private:
  [[nodiscard]] double most_payout(const RankStep& step, bool is_always_slow) const;

  const Model& model_;
  Excess excess_of_;
  // Logarithms: the odds that a rank needs, and each rank's.
  double bar_ = 0;
  std::vector<double> evidence_;
};

// What a rank usually loses in a step in which it is slow: its excesses' mean, weighted by size.
[[nodiscard]] double usual_loss_of(std::span<const RankStep> steps,
                                   const ChanceTest::Excess& excess_of);

}  // namespace nccltap::analysis::delay
