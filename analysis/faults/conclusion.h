#pragma once

#include "analysis/faults/endings.h"
#include "analysis/faults/final_state.h"
#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// All of it but what concerns slowness.
[[nodiscard]] Conclusion conclusion_of(const ScannedJob& job, const Endings& endings,
                                       const FinalState& final_state);

}  // namespace nccltap::analysis
