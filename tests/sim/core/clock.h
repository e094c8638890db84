// The model runs on true time, which all processes share. The host's and the GPU's clocks are views
// of it, and only these are skewed, skipped or made to drift.
#pragma once

#include <cstdint>
#include <limits>

namespace gpusim {

// Nanoseconds on the unshifted monotonic clock, or a length.
using Time = std::int64_t;

// A moment that is not known yet, or a length without end. It compares as later than all others.
constexpr Time kNever = std::numeric_limits<Time>::max();
constexpr Time kMicrosecond = 1'000;
constexpr Time kMillisecond = 1'000'000;

constexpr Time later_by(Time start, Time length) {
  return length > kNever - start ? kNever : start + length;
}

Time now();
void sleep_for(Time length);
void spin_for(Time length);

// These need the lock.
std::int64_t unix_time(Time time);
std::int64_t gpu_time(Time time);
std::int64_t host_skew();
void set_drift(double ppm);
void skip_time(Time length);

}  // namespace gpusim
