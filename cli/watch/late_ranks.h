#pragma once

#include <cstdint>
#include <vector>

#include "analysis/result.h"
#include "report/live.h"

namespace nccltap::cli {

// The few ranks that caused the most waiting in calls that span that time.
[[nodiscard]] std::vector<report::LateRank> late_ranks_of(const analysis::Result& result,
                                                          std::int64_t span_ns);

}  // namespace nccltap::cli
