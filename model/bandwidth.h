#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "model/row.h"
#include "model/vocabulary.h"

// Sizes and bandwidths as nccl-tests defines them.
namespace nccltap {

[[nodiscard]] std::optional<int> element_size(DataType type);

// Nothing for an unknown type, a size that overflows, or where `ranks` matters and is unknown.
[[nodiscard]] std::optional<std::int64_t> operation_bytes(Op op, std::uint64_t count, DataType type,
                                                          std::optional<int> ranks);

// busbw over algbw.
[[nodiscard]] double bus_factor(Op op, int ranks);

// Gives the rows of one launch, which all hold its gpu_dur_ns, their shares and bandwidths.
// The shares add up to the duration exactly.
void apportion_launch(std::span<Row* const> rows);

}  // namespace nccltap
