#pragma once

#include "analysis/faults/final_state.h"
#include "analysis/result.h"

namespace nccltap::analysis {

// If the findings have a hang: who waits for whom at the end, in a bounded number of groups.
void add_wait_chain(ScannedJob& job, const FinalState& final_state, Result& result);

}  // namespace nccltap::analysis
