#pragma once

#include <vector>

#include "analysis/delay/model.h"
#include "analysis/step_view.h"

namespace nccltap::analysis::delay {

// The member of the launch's operation that arrived last.
[[nodiscard]] int last_rank_of(const Model& model, const Launch& launch);

// The work and transfers that the step's end waited for, each for the one before. It has the
// model's ranks and times.
[[nodiscard]] std::vector<StepView::Leg> critical_path_of(const Model& model, const JobStep& step);

}  // namespace nccltap::analysis::delay
