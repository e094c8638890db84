#include "cli/doctor/probe/health.h"

#include <chrono>
#include <set>
#include <thread>

#include "cli/doctor/probe/gpu.h"
#include "collectors/health/gpu_sensor.h"
#include "collectors/health/port_sensor.h"
#include "collectors/host_clock.h"
#include "shim/settings/nccl_files.h"

namespace nccltap::probe {
namespace {

SensorTrial try_sensor(Sensor& sensor) {
  SensorTrial trial;
  std::set<Sign> amiss;
  HealthLog log(0, [&](const HealthReading& reading) {
    if (is_clock(reading.sign)) {
      trial.clock_mhz = reading.value;
    } else if (reading.sign <= Sign::hardware_slowdown) {
      amiss.insert(reading.sign);
    }
  });
  const auto cost_of = [&](void (Sensor::*read)(std::int64_t, HealthLog&)) {
    const std::int64_t used_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    (sensor.*read)(read_clock(CLOCK_MONOTONIC), log);
    return read_clock(CLOCK_THREAD_CPUTIME_ID) - used_ns;
  };
  for (int round = 0; round < 2; ++round) {
    // Longer than the kernel keeps an adapter's counters.
    std::this_thread::sleep_for(std::chrono::milliseconds(15));
    trial.state_ns = cost_of(&Sensor::read_state);
    trial.counters_ns = cost_of(&Sensor::read_counters);
  }
  trial.amiss = names_of(amiss);
  trial.signs = sensor.description().value;
  return trial;
}

}  // namespace

std::vector<SensorTrial> try_gpu_sensors() {
  const nvml::Library library = nvml::open();
  std::vector<SensorTrial> trials;
  for (const GpuDescription& gpu : describe_gpus()) {
    const auto device = static_cast<int>(trials.size());
    GpuSensor sensor(library, gpu.bus_id, device);
    trials.push_back(try_sensor(sensor));
    trials.back().name = "GPU " + std::to_string(device);
  }
  return trials;
}

std::vector<SensorTrial> try_port_sensors() {
  std::vector<SensorTrial> trials;
  for (const std::unique_ptr<Sensor>& sensor : find_ports(shim::nccl_setting("NCCL_IB_HCA"))) {
    SensorTrial& trial = trials.emplace_back(try_sensor(*sensor));
    trial.name = trial.signs.substr(0, trial.signs.find(' '));
    trial.signs.erase(0, trial.name.size() + 1);
  }
  return trials;
}

}  // namespace nccltap::probe
