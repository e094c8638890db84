#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/histogram.h"
#include "analysis/layout.h"
#include "analysis/result.h"
#include "analysis/row_times.h"
#include "model/row.h"

namespace nccltap::analysis {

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
  std::int64_t host_calls = 0;
  std::int64_t host_total_ns = 0;
  // The bytes and the time of the calls that have a bandwidth.
  std::int64_t rated_bytes = 0;
  std::int64_t rated_ns = 0;
  // How many ranks make these calls.
  int ranks = 1;

  // Filled by the second.
  std::int64_t with_wait = 0;
  double wait_ns = 0;
  double transfer_ns = 0;
  double transferred_bytes = 0;
  // One value for each operation: its transfer time as siblings can be compared by it.
  Histogram transfers;
  double transfer_error_ns = 0;

  void add(const Row& row);
  void merge(const OperationTally& other);
};

// Saves looking up the tally of a call that is like an earlier one on its communicator.
struct RecentTally {
  OperationTally* tally = nullptr;
  std::int64_t bytes = 0;
  Op op = Op::other;

  [[nodiscard]] bool is_for(const Row& row) const {
    return row.op == op && op != Op::other && or_unknown(row.bytes) == bytes;
  }
  void remember(const Row& row, OperationTally* its_tally) {
    tally = its_tally;
    bytes = or_unknown(row.bytes);
    op = row.op;
  }
};

// The sizes of one operation on one communicator.
struct OperationSizes {
  Kind kind = Kind::coll;
  Op op = Op::other;
  std::string name;
  // Keyed by bytes, or by the power of two at or below them; -1 where they are unknown.
  std::map<std::int64_t, OperationTally> by_size;
  bool bucketed = false;

  [[nodiscard]] std::int64_t key_of(std::int64_t bytes) const;
  // Whether that moved the tallies.
  bool bound_sizes();
};

class OperationTable {
 public:
  // `group` may be kNobody.
  void add(int group, const Row& row);
  void merge(OperationTable&& other);

  // The tally that add() counted this row in. It stays at its address once merging is over.
  [[nodiscard]] OperationTally* find(int group, const Row& row);

  [[nodiscard]] const std::map<int, std::vector<OperationSizes>>& by_group() const {
    return by_group_;
  }
  [[nodiscard]] std::vector<OperationStats> statistics(
      const Layout& layout, std::optional<std::int64_t> run_duration_ns) const;

 private:
  std::map<int, std::vector<OperationSizes>> by_group_;
  // Of the latest add().
  RecentTally recent_;
  int recent_group_ = kNobody;
};

}  // namespace nccltap::analysis
