#pragma once

#include <cstdint>
#include <ctime>

#include "model/numbers.h"

namespace nccltap {

// A reading of the cheapest monotonic source, in its own unit.
using Ticks = std::int64_t;

[[nodiscard]] inline std::int64_t read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return (time.tv_sec * kSecond) + time.tv_nsec;
}

// A process's time: nanoseconds on the monotonic clock since its first NCCL call. It is tied to
// Unix time once, so a step of the wall clock does not reorder a trace.
class HostClock {
 public:
  explicit HostClock(bool allow_cycle_counter);

  [[nodiscard]] Ticks ticks() const { return uses_counter_ ? read_counter() : now(); }
  [[nodiscard]] std::int64_t now() const { return read_clock(CLOCK_MONOTONIC) - origin_; }
  [[nodiscard]] std::int64_t from_monotonic(std::int64_t time) const { return time - origin_; }
  [[nodiscard]] std::int64_t start_unix_ns() const { return start_unix_ns_; }
  [[nodiscard]] bool uses_counter() const { return uses_counter_; }

 private:
  static Ticks read_counter() {
#ifdef __x86_64__
    return static_cast<Ticks>(__builtin_ia32_rdtsc());
#elif defined(__aarch64__)
    Ticks count = 0;
    asm volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#else
    return 0;
#endif
  }

  bool uses_counter_;
  std::int64_t origin_ = 0;
  std::int64_t start_unix_ns_ = 0;
};

// Turns recent ticks into process time. Each background thread has its own.
class TickScale {
 public:
  explicit TickScale(const HostClock& clock);

  // Reads both clocks again, and so follows NTP. Returns the time.
  std::int64_t update();

  [[nodiscard]] std::int64_t time_of(Ticks ticks) const {
    return latest_.time + length_of(ticks - latest_.ticks);
  }
  [[nodiscard]] std::int64_t length_of(Ticks ticks) const {
    return static_cast<std::int64_t>(static_cast<double>(ticks) * ns_per_tick_);
  }

 private:
  struct Reading {
    Ticks ticks = 0;
    std::int64_t time = 0;
  };

  [[nodiscard]] Reading read() const;

  const HostClock* clock_;
  Reading latest_;
  // The rate is measured from `base_`, which `next_base_` replaces as they age.
  Reading base_;
  Reading next_base_;
  double ns_per_tick_ = 1;
};

}  // namespace nccltap
