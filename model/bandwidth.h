#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "model/row.h"
#include "model/vocabulary.h"

// Sizes and bandwidths as nccl-tests defines them.
namespace nccltap {

[[nodiscard]] inline std::optional<int> element_size(DataType type) {
  static constexpr std::array kSizes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  const auto index = static_cast<std::size_t>(type);
  return index < kSizes.size() ? std::optional(kSizes[index]) : std::nullopt;
}

// Whether `count` is one rank's part of the whole.
[[nodiscard]] constexpr bool counts_per_rank(Op op) {
  return is_any_of(op, Op::all_gather, Op::reduce_scatter, Op::all_to_all, Op::gather, Op::scatter);
}

// Nothing for an unknown type, a size that overflows, or where `ranks` matters and is unknown.
[[nodiscard]] inline std::optional<std::int64_t> operation_bytes(Op op, std::uint64_t count,
                                                                 DataType type,
                                                                 std::optional<int> ranks) {
  const std::int64_t parts = counts_per_rank(op) ? ranks.value_or(0) : 1;
  const std::int64_t unit = parts * element_size(type).value_or(0);
  std::int64_t bytes = 0;
  // Without `ranks`, the count of an uneven call could not be added up.
  if (unit < 1 || (op == Op::all_to_all_v && !ranks) ||
      __builtin_mul_overflow(count, unit, &bytes)) {
    return std::nullopt;
  }
  return bytes;
}

// busbw over algbw.
[[nodiscard]] double bus_factor(Op op, int ranks);

// One of the calls that share a launch.
struct LaunchMember {
  Kind kind = Kind::coll;
  Op op = Op::other;
  std::optional<int> ranks;
  std::optional<std::int64_t> bytes;
  std::int64_t share_ns = 0;
};

struct Bandwidths {
  double algbw_gbs = 0;
  double busbw_gbs = 0;
};

// Sets their shares, which add up to the duration exactly. There must be at least one.
void share_by_bytes(std::span<LaunchMember> members, std::int64_t duration);
// Nothing where they need different formulas, or a size is unknown.
[[nodiscard]] std::optional<Bandwidths> bandwidths_of(std::span<const LaunchMember> members,
                                                      std::int64_t duration);

// Gives the rows of one launch, which all hold its gpu_dur_ns, their shares and bandwidths.
void apportion_launch(std::span<Row* const> rows);
void apportion_launch(Row& alone);

}  // namespace nccltap
