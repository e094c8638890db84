#pragma once

#include <cstddef>
#include <string>

#include "analysis/diff.h"
#include "report/report.h"

namespace nccltap::report {

inline constexpr std::size_t kDefaultRows = 24;

// For a terminal: the verdict, then tables of at most that many rows.
[[nodiscard]] std::string text_of(const Report& report, std::size_t most_rows = kDefaultRows);

[[nodiscard]] std::string text_of(const analysis::Difference& difference, const Report& before,
                                  const Report& after, std::size_t most_rows = kDefaultRows);

}  // namespace nccltap::report
