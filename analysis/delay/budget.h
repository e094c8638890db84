#pragma once

#include "analysis/delay/usage.h"
#include "analysis/result.h"

namespace nccltap::analysis::delay {

// Of the job, over its run, and of each communicator. The usage is that of the whole run.
void add_budget(const Model& model, const Usage& usage, Result& result);

}  // namespace nccltap::analysis::delay
