#pragma once

#include <map>
#include <vector>

#include "analysis/delay/chance.h"
#include "analysis/delay/model.h"

namespace nccltap::analysis::delay {

// A delay at one place of the step can be plain there, and lost in the noise of the whole step.
// Gives the series of each rank of the stage, by the key of each gap that varies by `least`.
[[nodiscard]] std::map<int, std::vector<Series>> excesses_by_place(const Model& model, int stage,
                                                                   double least);

}  // namespace nccltap::analysis::delay
