#pragma once

#include <cstdint>
#include <optional>

namespace nccltap {

// What only a view of all ranks can add to a row.
struct MergedColumns {
  std::optional<std::int64_t> clock_offset_ns;
  std::optional<std::int64_t> wait_ns;
  std::optional<std::int64_t> transfer_ns;
  std::optional<int> last_rank;
  // Stands in where the row has none.
  std::optional<std::int64_t> step;
};

}  // namespace nccltap
