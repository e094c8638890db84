#pragma once

#include <optional>
#include <string>

#include "analysis/result.h"
#include "report/palette.h"

namespace nccltap::report {

// The step's length, and if it has a budget, that as a bar with its legend.
[[nodiscard]] std::string budget_bar(const analysis::Steps& steps,
                                     const std::optional<analysis::Budget>& budget,
                                     Palette palette);

}  // namespace nccltap::report
