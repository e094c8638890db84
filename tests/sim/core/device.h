// The visible devices and what they say about themselves.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace gpusim {

constexpr const char* kDeviceName = "Simulated GPU";
constexpr std::size_t kDeviceMemory = std::size_t{80} << 30;

struct Device {
  int ordinal = 0;
  int physical = 0;  // Its number before CUDA_VISIBLE_DEVICES is applied.
  std::size_t memory_used = 0;

  // What faults select by.
  int global_rank = -1;
  std::int64_t launches = 0;
  std::int64_t prepared_launch = -1;

  std::array<char, 16> uuid() const;
  std::string pci_bus_id() const;
  // The driver and the runtime number their attributes alike. Unknown ones are 0.
  int attribute(int number) const;
};

int device_count();
Device& device_at(int ordinal);
int driver_version();

}  // namespace gpusim
