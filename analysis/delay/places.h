#pragma once

#include <optional>

#include "analysis/delay/chance.h"
#include "analysis/delay/model.h"

// Compares ranks at one gap of the step.
namespace nccltap::analysis::delay {

struct WorstPlace {
  int key = 0;
  // The gaps that could have been chosen.
  double choices = 0;
};

// Where the rank most steadily takes longer than a peer, by enough to matter.
[[nodiscard]] std::optional<WorstPlace> worst_place_of(const Model& model, int rank);
// Each step's gap there, beyond the median of its peers'.
[[nodiscard]] ChanceTest::Excess excess_at(const Model& model, int stage, int key);

}  // namespace nccltap::analysis::delay
