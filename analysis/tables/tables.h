#pragma once

#include <vector>

#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

// The tables that need no matching of operations. Their wait and transfer are left empty.
namespace nccltap::analysis {

[[nodiscard]] Coverage coverage_of(const ScannedJob& job);
// The run's duration, less the time for which the average rank was paused in it.
[[nodiscard]] std::optional<std::int64_t> recorded_duration_of(const ScannedJob& job);
// These two are in the layout's order.
[[nodiscard]] std::vector<RankSummary> rank_summaries(const ScannedJob& job);
[[nodiscard]] std::vector<CommunicatorSummary> communicator_summaries(const ScannedJob& job);
[[nodiscard]] std::vector<AllToAllStats> all_to_alls_of(const ScannedJob& job);
[[nodiscard]] ByteMatrix byte_matrix_of(const ScannedJob& job);

}  // namespace nccltap::analysis
