#pragma once

#include <cstdint>
#include <vector>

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
  // For which it is named.
  double least_cost = 0;
  // Its excess persists. If so, it may come only once in so many steps.
  bool is_chronic = false;
  std::int64_t every = 1;
  // The key of the one gap that was shown to be long; kNobody if its whole step was.
  int key = kNobody;
  // Steps in which it lost far more than it usually does, and than others ever did. Longest first.
  std::vector<const RankStep*> pauses;
  double least_pause = 0;
  // They are so many, or so regular, that they are what is chronic.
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
};

[[nodiscard]] Suspects find_suspects(const Model& model);

}  // namespace nccltap::analysis::delay
