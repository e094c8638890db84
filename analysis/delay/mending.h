#pragma once

#include <functional>

#include "analysis/delay/model.h"
#include "analysis/delay/repairs.h"
#include "analysis/delay/suspects.h"

namespace nccltap::analysis::delay {

// The changes that make one rank work like its peers.
struct Mending {
  Repair repair;
  Cause cause = Cause::unknown;
  // The launch that the rank delayed the most.
  const Launch* delayed = nullptr;
};

using StepChoice = std::function<bool(const RankStep&)>;

// In the chosen steps, the rank's k-th shortest gap at each place becomes its peers' k-th shortest
// in those steps. So it keeps the noise that any rank has, and loses only what sets it apart.
[[nodiscard]] Mending mend(const Model& model, const Suspects& suspects, int rank,
                           const StepChoice& is_chosen);

// Makes the group's transfers in that period take `factor` times as long.
[[nodiscard]] Repair scaled_transfers(const Model& model, int group, double factor, Period period);

}  // namespace nccltap::analysis::delay
