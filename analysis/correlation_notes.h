#pragma once

#include <string>
#include <vector>

#include "analysis/correlation.h"

namespace nccltap::analysis {

// Why kernels or calls were left without a partner, and what to do about it.
[[nodiscard]] std::vector<std::string> notes_on(const Correlation& correlation);

}  // namespace nccltap::analysis
