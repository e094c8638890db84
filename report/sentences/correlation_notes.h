#pragma once

#include <string>
#include <vector>

#include "analysis/profiles/correlation.h"

namespace nccltap::report {

// Why kernels or calls were left without a partner, and what to do about it.
[[nodiscard]] std::vector<std::string> notes_on(const analysis::Correlation& correlation);

}  // namespace nccltap::report
