#include "collectors/health/gpu_sensor.h"

#include <algorithm>
#include <set>

#include "model/numbers.h"
#include "model/vocabulary.h"

namespace nccltap {
namespace {

constexpr unsigned kMostLinks = 64;
// A faulty kernel raises one for each multiprocessor. The rest wait for the next reading.
constexpr int kMostXidsAtOnce = 256;
// A reading does not speak for all of a time in which we were suspended, or NVML was stuck.
constexpr std::int64_t kLongestSample = 10 * kSecond;

std::optional<std::uint64_t> number_in(const nvml::FieldValue& value) {
  if (value.result != nvml::kSuccess ||
      !is_any_of(value.type, nvml::kUnsignedInt, nvml::kUnsignedLong, nvml::kUnsignedLongLong)) {
    return std::nullopt;
  }
  return value.type == nvml::kUnsignedInt ? static_cast<std::uint32_t>(value.bits) : value.bits;
}

}  // namespace

std::int64_t GpuSensor::MeanClock::with(unsigned megahertz) {
  sum_ += megahertz;
  if (++samples_ * kHealthResolution > ++all_samples_) {
    mean_ = std::exchange(sum_, 0) / std::exchange(samples_, 0);
  }
  return mean_;
}

GpuSensor::GpuSensor(const nvml::Library& library, const std::string& bus_id, int device)
    : library_(library), device_(device) {
  if (const nvml::Result result = library_.device_at(bus_id.c_str(), &handle_); !succeeds(result)) {
    if (is_lost_ || needs_reset_) {
      return;
    }
    throw nvml::Unavailable("NVML has no GPU at " + bus_id + ": error " + std::to_string(result));
  }
  if (library_.create_event_set == nullptr || library_.register_events == nullptr ||
      library_.wait_for_event == nullptr || library_.create_event_set(&events_) != nvml::kSuccess ||
      !succeeds(library_.register_events(handle_, nvml::kXidEvent, events_))) {
    events_ = nullptr;
  }
  std::uint64_t reasons = 0;
  has_clock_ = library_.clock_reasons != nullptr && library_.clock != nullptr &&
               succeeds(library_.clock_reasons(handle_, &reasons));

  add_fields(Sign::needs_reset, {nvml::kRecoveryAction});
  add_fields(Sign::ecc_errors, {nvml::kUncorrectedEccErrors});
  add_fields(Sign::pcie_replays, {nvml::kPcieReplays});
  nvml::FieldValue count{.field = nvml::kLinkCount};
  ask({&count, 1});
  const auto links = std::min<std::uint64_t>(number_in(count).value_or(0), kMostLinks);
  // Newer GPUs count for each link, and older ones for all.
  if (!add_fields(Sign::nvlink_errors,
                  {nvml::kLinkReplays, nvml::kLinkRecoveries, nvml::kLinkCrcErrors,
                   nvml::kLinkRecoveryEvents},
                  static_cast<unsigned>(links))) {
    add_fields(Sign::nvlink_errors, {nvml::kNvlinkFlitErrors, nvml::kNvlinkDataErrors,
                                     nvml::kNvlinkReplays, nvml::kNvlinkRecoveries});
  }
}

bool GpuSensor::succeeds(nvml::Result result) {
  is_lost_ = is_lost_ || result == nvml::kGpuIsLost;
  needs_reset_ = needs_reset_ || result == nvml::kResetRequired;
  return result == nvml::kSuccess;
}

void GpuSensor::ask(std::span<nvml::FieldValue> values) {
  const bool is_answered =
      library_.field_values != nullptr && !values.empty() &&
      succeeds(library_.field_values(handle_, static_cast<int>(values.size()), values.data()));
  for (nvml::FieldValue& value : values) {
    value.type = is_answered && succeeds(value.result) ? value.type : -1;
  }
}

bool GpuSensor::add_fields(Sign sign, std::initializer_list<unsigned> ids, unsigned scopes) {
  std::vector<nvml::FieldValue> values;
  for (const unsigned id : ids) {
    for (unsigned scope = 0; scope < scopes; ++scope) {
      values.push_back({.field = id, .scope = scope});
    }
  }
  ask(values);
  const std::size_t before = fields_.size();
  for (const nvml::FieldValue& value : values) {
    if (const std::optional<std::uint64_t> number = number_in(value)) {
      requests_.push_back({.field = value.field, .scope = value.scope});
      fields_.push_back({.sign = sign});
      fields_.back().rise.see(*number);
    }
  }
  return fields_.size() > before;
}

Fact GpuSensor::description() const {
  std::set<Sign> signs{Sign::gpu_lost};
  if (events_ != nullptr) {
    signs.insert(Sign::xid);
  }
  if (has_clock_) {
    signs.insert({Sign::thermal_slowdown, Sign::hardware_slowdown, Sign::clock});
  }
  for (const Field& field : fields_) {
    signs.insert(field.sign);
  }
  return {.name = std::string(fact::kGpuHealth), .value = names_of(signs), .device = device_};
}

// It never waits inside NVML, whose destructors may run at exit while this thread lives.
bool GpuSensor::read_xids(std::int64_t time_ns, HealthLog& log) {
  nvml::Event event;
  int taken = 0;
  // Where this says that a GPU is lost, it may be any of the host's.
  for (; taken < kMostXidsAtOnce && library_.wait_for_event(events_, &event, 0) == nvml::kSuccess;
       ++taken) {
    if (event.type == nvml::kXidEvent) {
      log.offer({time_ns, Sign::xid, ++xids_[event.data], std::to_string(event.data), device_});
    }
  }
  return taken > 0;
}

void GpuSensor::read_clock_state(std::int64_t time_ns, HealthLog& log) {
  const std::int64_t before_ns = std::exchange(clock_read_ns_, time_ns).value_or(time_ns);
  std::uint64_t reasons = 0;
  unsigned megahertz = 0;
  if (!succeeds(library_.clock_reasons(handle_, &reasons)) ||
      !succeeds(library_.clock(handle_, nvml::kSmClock, &megahertz))) {
    return;
  }
  if ((reasons & (nvml::kThermalSlowdown | nvml::kHardwareSlowdown)) != 0) {
    // Thermal slowdown in hardware sets both.
    const Sign sign =
        (reasons & nvml::kThermalSlowdown) != 0 ? Sign::thermal_slowdown : Sign::hardware_slowdown;
    slowed_ns_[sign] += std::min(time_ns - before_ns, kLongestSample);
    log.offer({time_ns, Sign::slowed_clock, slowed_clock_.with(megahertz), "", device_});
  } else if ((reasons & nvml::kIdle) == 0) {
    log.offer({time_ns, Sign::clock, clock_.with(megahertz), "", device_});
  }
  for (const auto& [sign, length_ns] : slowed_ns_) {
    log.offer({time_ns, sign, length_ns / kMillisecond, "", device_});
  }
}

void GpuSensor::read_state(std::int64_t time_ns, HealthLog& log) {
  // An uncorrected error and a call for a reset each come with an Xid.
  if (events_ != nullptr && read_xids(time_ns, log)) {
    read_counters(time_ns, log);
  }
  if (has_clock_ && !is_lost_) {
    read_clock_state(time_ns, log);
  }
  log.offer({time_ns, Sign::gpu_lost, is_lost_ ? 1 : 0, "", device_});
  log.offer({time_ns, Sign::needs_reset, needs_reset_ ? 1 : 0, "", device_});
}

void GpuSensor::read_counters(std::int64_t time_ns, HealthLog& log) {
  if (is_lost_) {
    return;
  }
  std::vector<nvml::FieldValue> values = requests_;
  ask(values);
  std::map<Sign, std::int64_t> totals;
  for (std::size_t index = 0; index < values.size(); ++index) {
    auto& [sign, rise] = fields_[index];
    const std::optional<std::uint64_t> number = number_in(values[index]);
    if (sign == Sign::needs_reset) {
      needs_reset_ = needs_reset_ || !is_any_of(number.value_or(0), std::uint64_t{0},
                                                nvml::kDrainPeers, nvml::kRecoverImexDomain);
      continue;
    }
    if (number) {
      rise.see(*number);
    }
    totals[sign] += rise.total();
  }
  totals[Sign::needs_reset] = needs_reset_ ? 1 : 0;
  for (const auto& [sign, total] : totals) {
    log.offer({time_ns, sign, total, "", device_});
  }
}

}  // namespace nccltap
