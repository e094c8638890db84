// The GPUSIM_* variables. tests/sim/README.md says what each one means.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/clock.h"

namespace gpusim {

struct Fault {
  std::string name;
  bool enabled = false;
  std::vector<int> ranks;
  std::int64_t from = 0;
  std::int64_t every = 1;
  std::int64_t count = kNever;
  Time length = 0;
  std::string object;
  double factor = 1;
  std::optional<int> code;

  bool covers(int rank) const;
  // Whether it acts on this rank's NCCL launch number `launch`.
  bool strikes(int rank, std::int64_t launch) const;
};

enum class DriverKind { present, old, broken, missing };

enum class Vendor { nvidia, amd };

struct Settings {
  Vendor vendor = Vendor::nvidia;
  int hip_version = 70051831;
  int gpus = 4;
  std::string log_folder;
  std::string meeting_folder;
  int nccl_version = 23207;
  bool phantom_peers = false;
  Time latency = 10 * kMicrosecond;
  double bandwidth_gbs = 100;
  Time kernel_length = 5 * kMicrosecond;
  Time connect_length = 0;
  Time async_launch_delay = 200 * kMicrosecond;
  Time stagger = 0;
  std::size_t stagger_min_bytes = 0;
  std::size_t hardware_queues = 0;
  std::size_t queue_depth = 16384;
  std::size_t data_limit = 64 << 10;
  std::size_t channels = 4;
  double drift_ppm = 0;
  Time record_cost = 0;
  Time timed_record_cost = 0;
  double elapsed_factor = 1;
  bool reuse_handles = false;
  DriverKind driver = DriverKind::present;
  bool early_shutdown = false;
  bool nvml = true;

  Fault late_cpu;
  Fault late_gpu;
  Fault stall;
  Fault hang;
  Fault slow_group;
  Fault nccl_error;
  Fault ring_overrun;
  Fault skip_time;
  Fault sticky_error;
  Fault block_query;
  Fault block_elapsed;
  Fault fail_event_create;
  Fault xid;
  Fault gpu_lost;
  Fault throttle;
  Fault nvml_field;
  Fault block_nvml;
};

const Settings& settings();
inline bool is_amd() {
  return settings().vendor == Vendor::amd;
}
void change_setting(std::string_view name, std::string_view value);

// Ends the process: a test that asks for something impossible must not pass by accident.
[[noreturn]] void refuse(const std::string& reason);

std::vector<std::string_view> split(std::string_view text, char separator);

}  // namespace gpusim
