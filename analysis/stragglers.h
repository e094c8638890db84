#pragma once

#include <span>

#include "analysis/delay_log.h"
#include "analysis/result.h"
#include "analysis/study.h"
#include "analysis/suspects.h"

namespace nccltap::analysis {

// The worst first. The result's ranks must be filled, and in the layout's order.
void add_stragglers(const Study& study, const Stages& stages, const DelayLog& delays,
                    std::span<const Suspect> suspects, Result& result);

// Pauses that stand out, of ranks that are not stragglers. The result's steps must be filled.
void add_incidents(const Study& study, const Stages& stages, const DelayLog& delays,
                   Result& result);

}  // namespace nccltap::analysis
