#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "model/process.h"

// What a process saw of its GPUs and of its host's network ports. docs/health.md has the sources.
namespace nccltap {

namespace fact {
// `TIME_NS SIGN VALUE [PART]`: a HealthReading.
inline constexpr std::string_view kHealth = "health";
// What could be read of one GPU, or of the port that the first word names: the names of signs.
inline constexpr std::string_view kGpuHealth = "gpu_health";
inline constexpr std::string_view kPortHealth = "port_health";
}  // namespace fact

// Each is a count since the process began, unless it says otherwise.
enum class Sign : std::uint8_t {
  // Of a GPU.
  gpu_lost,
  needs_reset,
  ecc_errors,
  xid,
  // The fact `driver_error`, which has no time.
  cuda_error,
  // In milliseconds.
  thermal_slowdown,
  hardware_slowdown,
  // The recent mean clock of its multiprocessors in MHz: in those slowdowns, and at work otherwise.
  slowed_clock,
  clock,
  nvlink_errors,
  pcie_replays,
  // Of a port.
  port_down,
  port_up,
  port_timeouts,
  port_retransmissions,
};

// A count is written again once it has grown by this part of itself, and a clock is the mean over
// this part of its time so far.
inline constexpr std::int64_t kHealthResolution = 16;

[[nodiscard]] constexpr bool is_of_port(Sign sign) {
  return sign >= Sign::port_down;
}

[[nodiscard]] constexpr bool is_slowdown(Sign sign) {
  return sign == Sign::thermal_slowdown || sign == Sign::hardware_slowdown;
}

[[nodiscard]] constexpr bool is_clock(Sign sign) {
  return sign == Sign::slowed_clock || sign == Sign::clock;
}

[[nodiscard]] std::string_view name_of(Sign sign);
// With spaces between them.
[[nodiscard]] std::string names_of(const std::set<Sign>& signs);

struct HealthReading {
  // Unix time at which it was read, which is after it happened.
  std::int64_t time_ns = 0;
  Sign sign = Sign::xid;
  std::int64_t value = 0;
  // The port's name, or the Xid's number.
  std::string part;
  std::optional<int> device;
};

[[nodiscard]] Fact fact_of(const HealthReading& reading);
// Nothing for another fact, or for a sign that this release does not know.
[[nodiscard]] std::optional<HealthReading> health_reading_in(const Fact& known);

}  // namespace nccltap
