#include "model/health_facts.h"

#include <algorithm>
#include <array>

#include "model/fact_words.h"

namespace nccltap {
namespace {

constexpr auto kSigns = std::to_array<std::string_view>(
    {"gpu_lost", "needs_reset", "ecc_errors", "xid", "cuda_error", "thermal_slowdown",
     "hardware_slowdown", "slowed_clock", "clock", "nvlink_errors", "pcie_replays", "port_down",
     "port_up", "port_timeouts", "port_retransmissions"});
static_assert(kSigns.size() == static_cast<std::size_t>(Sign::port_retransmissions) + 1);

}  // namespace

std::string_view name_of(Sign sign) {
  return kSigns[static_cast<std::size_t>(sign)];
}

std::string names_of(const std::set<Sign>& signs) {
  std::string names;
  for (const Sign sign : signs) {
    names.append(names.empty() ? "" : " ").append(name_of(sign));
  }
  return names;
}

Fact fact_of(const HealthReading& reading) {
  std::string value = std::to_string(reading.time_ns);
  value.append(" ").append(name_of(reading.sign)).append(" ").append(std::to_string(reading.value));
  value.append(reading.part.empty() ? "" : " ").append(reading.part);
  return {.name = std::string(fact::kHealth), .value = std::move(value), .device = reading.device};
}

std::optional<HealthReading> health_reading_in(const Fact& known) {
  if (known.name != fact::kHealth) {
    return std::nullopt;
  }
  FactWords words(known.value);
  const std::optional<std::int64_t> time_ns = words.number();
  const auto* const sign = std::ranges::find(kSigns, words.word());
  const std::optional<std::int64_t> value = words.number();
  if (!time_ns || sign == kSigns.end() || !value) {
    return std::nullopt;
  }
  return HealthReading{.time_ns = *time_ns,
                       .sign = static_cast<Sign>(sign - kSigns.begin()),
                       .value = *value,
                       .part = std::string(words.rest()),
                       .device = known.device};
}

}  // namespace nccltap
