#pragma once

#include <cstddef>

#include "analysis/result.h"
#include "report/table.h"

namespace nccltap::report {

[[nodiscard]] Cell size_cell(const analysis::OperationStats& operation);

// Each has a row for each communicator, operation and size. The first two leave the start-up out.
[[nodiscard]] Table times_table(const analysis::Result& result, std::size_t most_rows);
[[nodiscard]] Table bandwidth_table(const analysis::Result& result, std::size_t most_rows);
[[nodiscard]] Table start_up_table(const analysis::Result& result, std::size_t most_rows);

}  // namespace nccltap::report
