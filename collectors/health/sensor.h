#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "collectors/health/health_log.h"

namespace nccltap {

// Reads one GPU or port. Making one, and each reading, may block for minutes.
class Sensor {
 public:
  Sensor() = default;
  Sensor(const Sensor&) = delete;
  Sensor& operator=(const Sensor&) = delete;
  virtual ~Sensor() = default;

  // What it can read, as `gpu_health` or `port_health`.
  [[nodiscard]] virtual Fact description() const = 0;
  // What is cheap to read, and whose time matters.
  virtual void read_state(std::int64_t time_ns, HealthLog& log) = 0;
  virtual void read_counters(std::int64_t time_ns, HealthLog& log) = 0;
};

// How far a counter has risen since its first value. Others may reset it meanwhile.
class Rise {
 public:
  void see(std::uint64_t value) {
    const std::uint64_t before = std::exchange(last_, value).value_or(value);
    total_ = std::min(total_ + std::min(value - std::min(before, value), kMost), kMost);
  }
  [[nodiscard]] std::int64_t total() const { return static_cast<std::int64_t>(total_); }

 private:
  // Sums of totals stay far from overflow.
  static constexpr std::uint64_t kMost = std::uint64_t{1} << 48;

  std::optional<std::uint64_t> last_;
  std::uint64_t total_ = 0;
};

}  // namespace nccltap
