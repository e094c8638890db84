#pragma once

#include <span>

#include "analysis/delay/delay_log.h"
#include "analysis/delay/suspects.h"
#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// The worst first. The result's ranks must be filled, and in the layout's order.
void add_stragglers(const ScannedJob& job, const Stages& stages, const DelayLog& delays,
                    std::span<const Suspect> suspects, Result& result);

// Pauses that stand out, of ranks that are not stragglers. The result's steps must be filled.
void add_incidents(const ScannedJob& job, const Stages& stages, const DelayLog& delays,
                   Result& result);

}  // namespace nccltap::analysis
