#pragma once

#include <vector>

#include "analysis/delay/model.h"

namespace nccltap::analysis {

// The one test that names a rank: is its excess more than shuffling the ranks of each step gives?
class ChanceTest {
 public:
  explicit ChanceTest(const Model& model);

  // `excess` is how much it usually loses in a step in which it is slow.
  [[nodiscard]] bool is_beyond_chance(int rank, double excess) const;
  // It could not pass, however slow it were.
  [[nodiscard]] bool needs_more_steps(int rank) const;

 private:
  const Model& model_;
  // Logarithms: the odds that a rank needs, and each rank's.
  double bar_ = 0;
  std::vector<double> evidence_;
};

}  // namespace nccltap::analysis
