#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "model/row.h"

// Running totals and rates of a job that is still going on.
namespace nccltap::analysis {

struct TrafficKey {
  Op op = Op::other;
  // Empty if it is unknown, or the table is full.
  std::optional<int> comm_size;

  auto operator<=>(const TrafficKey&) const = default;
};

struct Traffic {
  double calls = 0;
  double bytes = 0;
  double timed = 0;
  double gpu_ns = 0;
  // Of the calls that have a bandwidth. Their ratio is busbw in GB/s.
  double bus_bytes = 0;
  double bus_ns = 0;
};

using TrafficTable = std::map<TrafficKey, Traffic>;

// Adds `factor` times the second table. The first gains a bounded number of keys.
void add_traffic(TrafficTable& table, const TrafficTable& more, double factor = 1);

// Of one process.
class TrafficMeter {
 public:
  static constexpr int kRecentSeconds = 10;

  // Takes each row once, when it is over.
  void add(const Row& row);

  [[nodiscard]] TrafficTable totals() const;
  [[nodiscard]] std::int64_t errors() const { return errors_; }
  // Over the seconds before that time, on the process's own clock.
  [[nodiscard]] TrafficTable per_second(std::int64_t now_ns) const;

 private:
  // By the Unix second in which the calls ended, and all that are older.
  std::map<std::int64_t, TrafficTable> recent_;
  TrafficTable older_;
  std::optional<std::int64_t> first_ns_;
  std::int64_t errors_ = 0;
};

}  // namespace nccltap::analysis
