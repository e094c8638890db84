#pragma once

#include <cstddef>
#include <string>

#include "analysis/diff.h"
#include "report/palette.h"
#include "report/report.h"

namespace nccltap::report {

inline constexpr std::size_t kDefaultRows = 24;

// The verdict, the budget, the findings, and the largest losses and operations. Without findings it
// has at most 30 lines.
[[nodiscard]] std::string summary_text_of(const Report& report, Palette palette = {});
// With all losses, notes and tables, the last of at most that many rows.
[[nodiscard]] std::string full_text_of(const Report& report, std::size_t most_rows = kDefaultRows,
                                       Palette palette = {});

[[nodiscard]] std::string text_of(const analysis::Difference& difference, const Report& before,
                                  const Report& after, std::size_t most_rows = kDefaultRows);

}  // namespace nccltap::report
