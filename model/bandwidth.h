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

}  // namespace nccltap
