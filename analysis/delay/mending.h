#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "analysis/delay/model.h"
#include "analysis/delay/suspects.h"

namespace nccltap::analysis::delay {

// The changes that make one rank work like its peers.
struct Mending {
  // Nodes, and what to add to their gaps.
  std::vector<std::pair<int, float>> changes;
  Cause cause = Cause::unknown;
  // The launch that the rank delayed the most.
  const Launch* delayed = nullptr;

  void apply(Changes& all) const;
  void undo(Changes& all) const;
};

using StepChoice = std::function<bool(const RankStep&)>;

// In the chosen steps, the rank's k-th shortest gap at each place becomes its peers' k-th shortest
// in those steps. So it keeps the noise that any rank has, and loses only what sets it apart.
[[nodiscard]] Mending mend(const Model& model, const Suspects& suspects, int rank,
                           const StepChoice& is_chosen);

// Makes the group's transfers in that period take `factor` times as long.
void scale_transfers(const Model& model, int group, double factor, Period period, Changes& changes);

}  // namespace nccltap::analysis::delay
