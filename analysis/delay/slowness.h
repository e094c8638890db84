#pragma once

#include "analysis/delay/model.h"
#include "analysis/result.h"

namespace nccltap::analysis::delay {

// Adds all that the model says: the budget, caused wait, the findings that slow a job, and losses.
// The result's tables must be filled, and its ranks and communicators in the layout's order.
void add_slowness(const Model& model, Result& result);

}  // namespace nccltap::analysis::delay
