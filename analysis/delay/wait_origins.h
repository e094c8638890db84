#pragma once

#include <span>
#include <vector>

#include "analysis/run/scanned_job.h"
#include "analysis/run/stages.h"

namespace nccltap::analysis {

// Takes how long each endpoint was waited for, and gives how much of all that began with each rank.
// A rank that was itself held longer than its like hands the blame on to those it waited for.
[[nodiscard]] std::vector<double> trace_waits_to_origins(const ScannedJob& job,
                                                         const Stages& stages,
                                                         std::span<const double> awaited);

}  // namespace nccltap::analysis
