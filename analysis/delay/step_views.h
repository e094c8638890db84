#pragma once

#include "analysis/delay/model.h"
#include "analysis/result.h"
#include "analysis/tables/call_sites.h"

namespace nccltap::analysis::delay {

// After the findings. Together the views hold a bounded number of launches.
void add_step_views(const Model& model, StackPool& pool, Result& result);

}  // namespace nccltap::analysis::delay
