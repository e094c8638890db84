#pragma once

#include <vector>

#include "analysis/result.h"
#include "analysis/run/layout.h"

namespace nccltap::analysis {

// Each value of each version and variable, with its ranks. Hidden values that differ are numbered.
[[nodiscard]] std::vector<Setting> settings_of(const Layout& layout);

}  // namespace nccltap::analysis
