#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "collectors/health/health_log.h"
#include "collectors/health/nvml.h"
#include "collectors/health/sensor.h"
#include "collectors/host_clock.h"
#include "collectors/threads.h"
#include "collectors/writer/fact_queue.h"

namespace nccltap {

// Reads the sensors, on one thread for the GPUs and one for the ports. A sick GPU or adapter can
// block its thread for minutes, so nothing waits for either.
class HealthWatch {
 public:
  // `hurry` asks for the journal to be written now.
  HealthWatch(const HostClock& clock, FactQueue& fact_queue, std::function<void()> hurry);

  // These start a thread, which ends if there is nothing to read.
  void watch_ports(std::string choice);
  void watch_gpu(int device, std::string bus_id);

  // The job has met an error, and may have only moments to live.
  void look_now();
  // No reading begins after this.
  void stop();

 private:
  using Sensors = std::vector<std::unique_ptr<Sensor>>;

  struct Periods {
    std::int64_t state_ns;
    std::int64_t counters_ns;
  };

  // `find_new` gives the sensors that it has not given before.
  void run(Periods periods, const std::function<Sensors()>& find_new);
  void run_for_gpus();
  [[nodiscard]] Sensors open_new_gpus(const nvml::Library& library);

  const HostClock& clock_;
  FactQueue& fact_queue_;
  const std::function<void()> hurry_;
  HealthLog log_;
  WakeCounter wake_;
  std::atomic<bool> is_stopped_{false};

  std::mutex mutex_;
  bool watches_gpus_ = false;
  std::vector<std::pair<int, std::string>> new_gpus_;
};

}  // namespace nccltap
