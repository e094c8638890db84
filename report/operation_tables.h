#pragma once

#include <cstddef>

#include "analysis/result.h"
#include "report/table.h"

namespace nccltap::report {

// These two have a row for each communicator, operation and size, and leave the start-up out.
[[nodiscard]] Table times_table(const analysis::Result& result, std::size_t most_rows);
[[nodiscard]] Table bandwidth_table(const analysis::Result& result, std::size_t most_rows);
[[nodiscard]] Table start_up_table(const analysis::Result& result, std::size_t most_rows);

// Those that hold compute up the most, or where that is not known, take the most time. Like
// communicators share a row.
[[nodiscard]] Table key_operations_table(const analysis::Result& result, std::size_t most_rows);

}  // namespace nccltap::report
