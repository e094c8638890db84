#pragma once

#include <vector>

#include "analysis/result.h"
#include "analysis/study.h"

// The tables that need no matching of operations. Their wait and transfer are left empty.
namespace nccltap::analysis {

[[nodiscard]] Coverage coverage_of(const Study& study);
// The run's duration, less the time for which the average rank was paused in it.
[[nodiscard]] std::optional<std::int64_t> recorded_duration_of(const Study& study);
// These two are in the layout's order.
[[nodiscard]] std::vector<RankSummary> rank_summaries(const Study& study);
[[nodiscard]] std::vector<CommunicatorSummary> communicator_summaries(const Study& study);
[[nodiscard]] std::vector<AllToAllStats> all_to_alls_of(const Study& study);
[[nodiscard]] ByteMatrix byte_matrix_of(const Study& study);

}  // namespace nccltap::analysis
