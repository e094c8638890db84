#pragma once

#include <string>
#include <vector>

#include "analysis/diff.h"

namespace nccltap::report {

// Whole sentences, the most important first; one that says so if nothing changed.
[[nodiscard]] std::vector<std::string> summary_of(const analysis::Difference& difference,
                                                  const analysis::Result& before,
                                                  const analysis::Result& after);

}  // namespace nccltap::report
