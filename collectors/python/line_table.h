#pragma once

#include <cstdint>
#include <string_view>

namespace nccltap::python {

// How many lines after its code's first the instruction at that offset is, in Python 3.`minor`. One
// that has no line gets that of the instruction before. The table may hold any bytes.
[[nodiscard]] std::int64_t lines_to(std::int64_t offset, std::string_view table, int minor);

}  // namespace nccltap::python
