#pragma once

#include <vector>

#include "analysis/faults/final_state.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// What each member has done about the operation that `call` is one rank's part of. Empty where
// its members cannot be known.
[[nodiscard]] std::vector<Participant> participation_at(const ScannedJob& job,
                                                        const KeptCall& call);

// Whether only the end of the launch was watched, so that it may have started.
[[nodiscard]] bool start_is_unseen(const ScannedJob& job, int rank, const KeptCall& call);

}  // namespace nccltap::analysis
