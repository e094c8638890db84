#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/numbers/arithmetic.h"
#include "analysis/numbers/histogram.h"
#include "analysis/result.h"
#include "analysis/run/layout.h"
#include "analysis/run/row_times.h"
#include "model/row.h"

namespace nccltap::analysis {

// The ranks of an uneven all-to-all send different amounts in the same time. Only over all of them
// does that give a bandwidth, so they count as one size.
inline constexpr std::int64_t kVaryingSize = kUnknown - 1;

[[nodiscard]] inline std::int64_t tallied_size_of(const Row& row) {
  return row.is_uneven() ? kVaryingSize : or_unknown(row.bytes);
}

// The calls of one communicator, operation and size.
struct OperationTally {
  // Filled by the first pass.
  std::int64_t least_bytes = std::numeric_limits<std::int64_t>::max();
  std::int64_t most_bytes = -1;
  std::int64_t calls = 0;
  std::int64_t finished = 0;
  std::int64_t total_bytes = 0;
  std::int64_t gpu_total_ns = 0;
  Histogram gpu_times;
  std::int64_t exposed_calls = 0;
  std::int64_t exposed_ns = 0;
  std::int64_t host_calls = 0;
  std::int64_t host_total_ns = 0;
  // The bytes and the time of the calls that have a bandwidth.
  std::int64_t rated_bytes = 0;
  std::int64_t rated_ns = 0;
  // How many ranks make these calls.
  int ranks = 1;

  // Filled by the second.
  std::int64_t with_wait = 0;
  // Those calls' whole time, its two parts, and how far the line between them may be off.
  double split_ns = 0;
  double wait_ns = 0;
  double transfer_ns = 0;
  double split_error_ns = 0;
  double transferred_bytes = 0;
  // One value for each operation: its transfer time as siblings can be compared by it.
  Histogram transfers;
  double transfer_error_ns = 0;

  void add(const Row& row, const RowFigures& figures);
  void merge(const OperationTally& other);
};

inline void OperationTally::add(const Row& row, const RowFigures& figures) {
  ++calls;
  const std::int64_t bytes = figures.bytes;
  if (bytes != kUnknown) {
    least_bytes = std::min(least_bytes, bytes);
    most_bytes = std::max(most_bytes, bytes);
    add_to(total_bytes, figures.launched ? bytes : 0);
  }
  if (const std::int64_t on_host = or_unknown(row.host_dur_ns); on_host != kUnknown) {
    ++host_calls;
    add_to(host_total_ns, on_host);
  }
  const std::int64_t share = figures.share;
  // A polled call without a duration was short, not passed over, so it is not scaled up for.
  const bool too_short = share == kUnknown && row.timing == Timing::poll && row.gpu_start_ns;
  // Nor is one in a replay, which is not a sample of the eager ones.
  finished += row.status == Status::ok && !too_short && !row.is_in_replay() ? 1 : 0;
  if (share == kUnknown) {
    return;
  }
  add_to(gpu_total_ns, share);
  gpu_times.add(share);
  if (const std::int64_t exposed = or_unknown(row.exposed_ns); exposed != kUnknown) {
    ++exposed_calls;
    add_to(exposed_ns, exposed);
  }

  // A shared launch has one bandwidth for all its rows, or none if it mixes operations.
  const bool shared = row.launch_ops.value_or(1) > 1;
  const bool moves_nothing = row.comm != nullptr && row.comm->size == 1 && !row.algbw_gbs;
  if (shared && row.algbw_gbs) {
    add_to(rated_bytes, rounded(*row.algbw_gbs * static_cast<double>(share)));
    add_to(rated_ns, share);
  } else if (!shared && bytes != kUnknown && !moves_nothing) {
    add_to(rated_bytes, bytes);
    add_to(rated_ns, share);
  }
}

// What was called before the job's steps had settled.
struct StartUp {
  // By the tally that has those calls among all others.
  std::map<const OperationTally*, OperationTally> parts;
  // From the first operation's start.
  double length_ns = 0;
};

// Saves looking up the tally of a call that is like an earlier one of its rank.
class RecentTallies {
 public:
  [[nodiscard]] OperationTally* find(int group, Op op, std::int64_t bytes) const {
    const Recent& recent = recent_[place_of(group, op, bytes)];
    return recent.bytes == bytes && recent.group == group && recent.op == op ? recent.tally
                                                                             : nullptr;
  }
  void remember(int group, Op op, std::int64_t bytes, OperationTally* tally) {
    // Those differ by name.
    if (op != Op::other) {
      recent_[place_of(group, op, bytes)] = {
          .tally = tally, .bytes = bytes, .group = group, .op = op};
    }
  }

 private:
  struct Recent {
    OperationTally* tally = nullptr;
    std::int64_t bytes = 0;
    int group = kNobody;
    Op op = Op::other;
  };
  static constexpr unsigned kPlaceBits = 6;

  [[nodiscard]] static std::uint64_t place_of(int group, Op op, std::int64_t bytes) {
    const std::uint64_t call =
        (static_cast<std::uint64_t>(group) << 4) + static_cast<std::uint64_t>(op);
    return ((call + static_cast<std::uint64_t>(bytes)) * kScatter) >> (64 - kPlaceBits);
  }

  std::array<Recent, 1U << kPlaceBits> recent_;
};

// The sizes of one operation on one communicator.
struct OperationSizes {
  Kind kind = Kind::coll;
  Op op = Op::other;
  std::string name;
  // Keyed by bytes, or by the power of two at or below them; or else kUnknown or kVaryingSize.
  std::map<std::int64_t, OperationTally> by_size;
  bool bucketed = false;

  [[nodiscard]] std::int64_t key_of(std::int64_t bytes) const;
  // Whether that moved the tallies.
  bool bound_sizes();
};

class OperationTable {
 public:
  // `group` may be kNobody.
  void add(int group, const Row& row, const RowFigures& figures) {
    if (OperationTally* tally = recent_.find(group, row.op, tallied_size_of(row))) {
      tally->add(row, figures);
    } else {
      look_up_and_add(group, row);
    }
  }
  void merge(OperationTable&& other);

  // The tally that add() counted this row in. It stays at its address once merging is over.
  [[nodiscard]] OperationTally* find(int group, const Row& row);

  [[nodiscard]] const std::map<int, std::vector<OperationSizes>>& by_group() const {
    return by_group_;
  }
  [[nodiscard]] std::vector<OperationStats> statistics(const Layout& layout,
                                                       std::optional<std::int64_t> run_duration_ns,
                                                       const StartUp& start_up) const;

 private:
  void look_up_and_add(int group, const Row& row);

  std::map<int, std::vector<OperationSizes>> by_group_;
  RecentTallies recent_;
};

}  // namespace nccltap::analysis
