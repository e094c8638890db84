#pragma once

#include <vector>

#include "analysis/result.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// Communicators whose transfers take longer than those of their siblings: other ranks'
// communicators of the same size that make the same calls. The second pass must have filled the
// operation table, and the result's settings and stragglers must be there already.
[[nodiscard]] std::vector<Finding> find_slow_groups(const Study& study, const Result& result);

}  // namespace nccltap::analysis
