#pragma once

#include <string>

#include "analysis/faults/endings.h"
#include "analysis/faults/final_state.h"
#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// The result's mismatches must be there already, since they explain some hangs.
void add_hangs(const ScannedJob& job, const Endings& endings, const FinalState& final_state,
               Result& result);

}  // namespace nccltap::analysis
