#include "collectors/health/health_watch.h"

#include <algorithm>

#include "collectors/health/gpu_sensor.h"
#include "collectors/health/port_sensor.h"
#include "collectors/log.h"

namespace nccltap {
namespace {

// Readings come less often where they are dear: what they cost varies with the driver, the
// firmware and the number of links. Four of these stay under a thousandth of a core together.
class Pace {
 public:
  Pace(const HostClock& clock, std::int64_t least_period_ns)
      : clock_(clock), least_period_ns_(least_period_ns), affordable_ns_(clock.now()) {}

  [[nodiscard]] std::int64_t due_ns() const { return due_ns_; }

  template <typename Read>
  void read_if_due(bool is_urgent, Read read) {
    if (is_urgent || clock_.now() >= due_ns_) {
      const std::int64_t used_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
      read();
      affordable_ns_ += (read_clock(CLOCK_THREAD_CPUTIME_ID) - used_ns) * kTimeForCost;
      const std::int64_t now = clock_.now();
      // A sick GPU's driver can spin for seconds, just when the next reading matters most.
      affordable_ns_ = std::min(affordable_ns_, now + (kMostPeriods * least_period_ns_) + kCredit);
      due_ns_ = std::max(now + least_period_ns_, affordable_ns_ - kCredit);
    }
  }

 private:
  static constexpr std::int64_t kTimeForCost = 5000;
  static constexpr std::int64_t kMostPeriods = 30;
  // The first readings find the caches cold.
  static constexpr std::int64_t kCredit = 5 * kSecond;

  const HostClock& clock_;
  const std::int64_t least_period_ns_;
  std::int64_t affordable_ns_;
  std::int64_t due_ns_ = 0;
};

}  // namespace

HealthWatch::HealthWatch(const HostClock& clock, FactQueue& fact_queue, std::function<void()> hurry)
    : clock_(clock),
      fact_queue_(fact_queue),
      hurry_(std::move(hurry)),
      log_(clock.start_unix_ns(), [this](const HealthReading& reading) {
        fact_queue_.note(fact_of(reading));
        if (reading.sign <= Sign::xid) {
          hurry_();
        }
      }) {}

void HealthWatch::watch_ports(std::string choice) {
  start_background_thread("nccltap-ports", [this, choice = std::move(choice)] {
    Sensors ports = find_ports(choice);
    run({.state_ns = kSecond / 2, .counters_ns = kSecond},
        [&] { return std::exchange(ports, {}); });
  });
}

void HealthWatch::watch_gpu(int device, std::string bus_id) {
  const std::lock_guard lock(mutex_);
  new_gpus_.emplace_back(device, std::move(bus_id));
  if (!std::exchange(watches_gpus_, true)) {
    start_background_thread("nccltap-nvml", [this] { run_for_gpus(); });
  }
}

void HealthWatch::look_now() {
  hurry_();
  wake_.ring();
}

void HealthWatch::stop() {
  is_stopped_ = true;
  log_.flush();
}

void HealthWatch::run_for_gpus() {
  try {
    const nvml::Library library = nvml::open();
    run({.state_ns = kSecond / 4, .counters_ns = kSecond}, [&] { return open_new_gpus(library); });
  } catch (const nvml::Unavailable& error) {
    log::debug(std::string("the GPUs' health is not read: ") + error.what());
  }
}

HealthWatch::Sensors HealthWatch::open_new_gpus(const nvml::Library& library) {
  std::unique_lock lock(mutex_);
  const std::vector<std::pair<int, std::string>> gpus = std::exchange(new_gpus_, {});
  lock.unlock();
  Sensors sensors;
  for (const auto& [device, bus_id] : gpus) {
    try {
      sensors.push_back(std::make_unique<GpuSensor>(library, bus_id, device));
    } catch (const nvml::Unavailable& error) {
      log::debug(error.what());
    }
  }
  return sensors;
}

void HealthWatch::run(Periods periods, const std::function<Sensors()>& find_new) {
  Sensors sensors;
  const auto read_all = [&](void (Sensor::*read)(std::int64_t, HealthLog&)) {
    for (auto sensor = sensors.begin(); sensor != sensors.end() && !is_stopped_; ++sensor) {
      (**sensor.*read)(clock_.start_unix_ns() + clock_.now(), log_);
    }
  };
  Pace state(clock_, periods.state_ns);
  Pace counters(clock_, periods.counters_ns);
  for (std::uint32_t seen = wake_.rings(); !is_stopped_;) {
    for (std::unique_ptr<Sensor>& sensor : find_new()) {
      fact_queue_.note(sensor->description());
      sensors.push_back(std::move(sensor));
    }
    if (sensors.empty()) {
      return;
    }
    const std::uint32_t rings = wake_.rings();
    const bool is_urgent = std::exchange(seen, rings) != rings;
    state.read_if_due(is_urgent, [&] { read_all(&Sensor::read_state); });
    counters.read_if_due(is_urgent, [&] { read_all(&Sensor::read_counters); });
    // Counters that are due can wait for the next state, which saves waking twice.
    wake_.wait(seen, std::max<std::int64_t>(state.due_ns() - clock_.now(), 0));
  }
}

}  // namespace nccltap
