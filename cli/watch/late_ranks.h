#pragma once

#include <cstdint>
#include <vector>

#include "analysis/result.h"
#include "report/live.h"

namespace nccltap::cli {

// The few ranks that were most waited for in calls that span that time. Where no step could be
// replayed, those that were most often the last to arrive.
[[nodiscard]] std::vector<report::LateRank> late_ranks_of(const analysis::Result& result,
                                                          std::int64_t span_ns);

}  // namespace nccltap::cli
