#pragma once

#include <cstddef>

#include "analysis/result.h"
#include "report/table.h"

// The tables of what a job says of itself.
namespace nccltap::report {

[[nodiscard]] Table ranges_table(const analysis::Result& result, std::size_t most_rows);
[[nodiscard]] Table memory_table(const analysis::Result& result);

}  // namespace nccltap::report
