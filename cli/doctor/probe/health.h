#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The library's own sensors, read twice.
namespace nccltap::probe {

struct SensorTrial {
  // "GPU 0", "mlx5_3".
  std::string name;
  // The signs that it can read, and those that are amiss now.
  std::string signs;
  std::string amiss;
  std::int64_t clock_mhz = 0;
  // CPU time of the second reading.
  std::int64_t state_ns = 0;
  std::int64_t counters_ns = 0;
};

// Throws nvml::Unavailable.
[[nodiscard]] std::vector<SensorTrial> try_gpu_sensors();
[[nodiscard]] std::vector<SensorTrial> try_port_sensors();

}  // namespace nccltap::probe
