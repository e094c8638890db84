#pragma once

#include <span>
#include <string>

#include "analysis/finding.h"

namespace nccltap::report {

// Who does what, and what that costs, as a sentence without its capital and its full stop. The
// other findings show what came of it.
[[nodiscard]] std::string headline_of(const analysis::Finding& finding,
                                      std::span<const analysis::Finding> findings);

}  // namespace nccltap::report
