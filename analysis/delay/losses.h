#pragma once

#include "analysis/delay/model.h"
#include "analysis/delay/repairs.h"
#include "analysis/delay/usage.h"
#include "analysis/result.h"

namespace nccltap::analysis::delay {

// Adds what is still lost once the culprits are mended.
void add_losses(const Model& model, const Usage& usage, const Repairs& mended, Result& result);

}  // namespace nccltap::analysis::delay
