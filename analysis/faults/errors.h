#pragma once

#include <cstdint>

#include "analysis/faults/endings.h"
#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// One finding for each result that NCCL returned, the earliest first. The hangs and mismatches must
// be there already, since they may explain why a rank lost its peer. Where nothing else is found,
// one for the ranks that ended the job by exiting with an error, or by dying.
void add_errors(const ScannedJob& job, const Endings& endings, std::int64_t stall_ns,
                Result& result);

// Whether NCCL told it that another rank, or the network, had failed.
[[nodiscard]] bool lost_a_peer(const RankScan& rank);

}  // namespace nccltap::analysis
