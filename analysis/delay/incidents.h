#pragma once

#include "analysis/delay/model.h"
#include "analysis/delay/repairs.h"
#include "analysis/delay/suspects.h"
#include "analysis/result.h"

namespace nccltap::analysis::delay {

// Adds the pauses that held the job up, and mends them in `mended`. The result's stragglers must
// be there already.
void add_incidents(const Model& model, const Suspects& suspects, Repairs& mended, Result& result);

}  // namespace nccltap::analysis::delay
