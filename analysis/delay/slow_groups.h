#pragma once

#include "analysis/delay/model.h"
#include "analysis/delay/repairs.h"
#include "analysis/result.h"

namespace nccltap::analysis::delay {

// Communicators whose transfers take longer than those of their siblings: other ranks'
// communicators of the same size that make the same calls. The second pass must have filled the
// operation table, and the result's settings and stragglers must be there already.
void add_slow_groups(const Model& model, Repairs& mended, Result& result);

}  // namespace nccltap::analysis::delay
