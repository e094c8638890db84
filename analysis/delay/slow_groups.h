#pragma once

#include <map>
#include <vector>

#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// Communicators whose transfers take longer than those of their siblings: other ranks'
// communicators of the same size that make the same calls. The second pass must have filled the
// operation table, and the result's settings and stragglers must be there already.
[[nodiscard]] std::vector<Finding> find_slow_groups(const ScannedJob& job, const Result& result);

// Of the run, by group: for those that are slow beyond what a straggler can make them seem.
[[nodiscard]] std::map<int, double> shares_lost_by_slow_groups(const ScannedJob& job);

}  // namespace nccltap::analysis
