#pragma once

#include <string>

#include "analysis/result.h"

namespace nccltap::report {

// A sentence or two to open with: what was found, and all that limits it.
[[nodiscard]] std::string verdict_of(const analysis::Result& result);

}  // namespace nccltap::report
