#pragma once

#include "analysis/delay/model.h"
#include "analysis/delay/repairs.h"
#include "analysis/delay/suspects.h"
#include "analysis/result.h"

namespace nccltap::analysis::delay {

// Adds the suspects whose mending wins enough, as stragglers, and mends them in `mended`.
// The result's ranks must be filled, and in the layout's order.
void add_stragglers(const Model& model, const Suspects& suspects, Repairs& mended, Result& result);

}  // namespace nccltap::analysis::delay
