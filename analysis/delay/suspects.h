#pragma once

#include <optional>
#include <vector>

#include "analysis/delay/chance.h"
#include "analysis/delay/model.h"

namespace nccltap::analysis::delay {

// A rank whose own time exceeds its peers', in a way that chance does not explain.
struct Suspect {
  int rank = 0;
  // Over the steps of `period`: its mean excess, and the mean step.
  Period period;
  double excess = 0;
  double step_length = 0;
  int steps = 0;
  // The part of them that its pattern holds.
  double share_held = 1;
  // For which it is named.
  double least_cost = 0;
  // The steps in which it is slow again and again, if it is.
  std::optional<Pattern> pattern;
  // Steps in which it lost far more than it usually does, and than others ever did. Longest first.
  std::vector<const RankStep*> pauses;
  // They are so many, or so like its other slow steps, that they are part of the pattern.
  bool has_habit = false;
};

struct Suspects {
  // The greatest excess first.
  std::vector<Suspect> named;
  // Ranks that were compared in too few steps to be named.
  std::vector<int> unproven;
  // One of those was slow in all its steps.
  bool may_hide_a_straggler = false;
  // Ranks that had no peer in any step.
  std::vector<int> incomparable;
  // The one of them that slowed down the most, and stayed so.
  std::optional<Suspect> grown;
};

[[nodiscard]] Suspects find_suspects(const Model& model);

}  // namespace nccltap::analysis::delay
