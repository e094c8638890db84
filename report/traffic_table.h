#pragma once

#include <cstddef>

#include "analysis/result.h"
#include "report/table.h"

namespace nccltap::report {

// The whole matrix where it fits a page, and otherwise its heaviest pairs.
[[nodiscard]] Table traffic_table(const analysis::ByteMatrix& matrix, std::size_t most_rows);

}  // namespace nccltap::report
