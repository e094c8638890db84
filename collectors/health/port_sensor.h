#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "collectors/health/sensor.h"

namespace nccltap {

// One InfiniBand or RoCE port, through the kernel's files.
class PortSensor final : public Sensor {
 public:
  PortSensor(std::string name, const std::filesystem::path& folder);

  [[nodiscard]] Fact description() const override;
  void read_state(std::int64_t time_ns, HealthLog& log) override;
  void read_counters(std::int64_t time_ns, HealthLog& log) override;

 private:
  struct Counter {
    Sign sign;
    std::filesystem::path file;
    Rise rise;
  };

  // Reads that sign's counters.
  [[nodiscard]] std::int64_t total_of(Sign sign);

  const std::string name_;
  const std::filesystem::path state_file_;
  std::vector<Counter> counters_;
  bool is_down_ = false;
  std::int64_t times_down_ = 0;
};

// Whether NCCL may use it, where NCCL_IB_HCA has the value `choice`.
[[nodiscard]] bool is_chosen_port(std::string_view choice, std::string_view adapter, int port);

// The ports that NCCL may use: those that it is allowed, and that are active.
[[nodiscard]] std::vector<std::unique_ptr<Sensor>> find_ports(std::string_view choice);

}  // namespace nccltap
