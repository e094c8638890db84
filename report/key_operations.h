#pragma once

#include <cstddef>

#include "analysis/result.h"
#include "report/table.h"

namespace nccltap::report {

// After the start-up: the operations that hold compute up the most, or where that is not known,
// take the most time. Like communicators share a row.
[[nodiscard]] Table key_operations_table(const analysis::Result& result, std::size_t most_rows);

}  // namespace nccltap::report
