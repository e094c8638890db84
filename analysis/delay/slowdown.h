#pragma once

#include "analysis/delay/model.h"
#include "analysis/delay/suspects.h"
#include "analysis/result.h"

namespace nccltap::analysis::delay {

// Adds a finding if the step became slower and stayed so. The result's stragglers must be there.
void add_slowdown(const Model& model, const Suspects& suspects, Result& result);

}  // namespace nccltap::analysis::delay
