#pragma once

#include <span>
#include <vector>

#include "analysis/finding.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// One finding for each result that NCCL returned, the earliest first. `others` are the hangs and
// mismatches, which may explain why a rank lost its peer.
[[nodiscard]] std::vector<Finding> find_errors(const Study& study, std::span<const Finding> others);

}  // namespace nccltap::analysis
