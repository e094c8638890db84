#include "core/device.h"

#include <cuda.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "core/error.h"
#include "core/immortal.h"
#include "core/json_line.h"
#include "core/settings.h"

namespace gpusim {
namespace {

constexpr int kFirstBus = 0x10;

struct Attribute {
  CUdevice_attribute number;
  int value;
};

constexpr auto kAttributes = std::to_array<Attribute>({
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 2147483647},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 49152},
    {CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, 65536},
    {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
    {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
    {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'000'000},
    {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 64},
    {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
    {CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS, 1},
    {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 32 << 20},
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
    {CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, 2},
    {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
    {CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 233472},
    {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 232448},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 32},
});

struct Devices {
  std::vector<Device> visible;

  Devices() {
    const char* selection = is_amd() ? std::getenv("HIP_VISIBLE_DEVICES") : nullptr;
    selection = selection ? selection : std::getenv("CUDA_VISIBLE_DEVICES");
    if (!selection) {
      for (int physical = 0; physical < settings().gpus; ++physical)
        add(physical);
      return;
    }
    for (const std::string_view text : split(selection, ',')) {
      int physical = -1;
      std::from_chars(text.begin(), text.end(), physical);
      if (physical < 0 || physical >= settings().gpus)
        return;  // CUDA ignores everything from the first bad entry on.
      add(physical);
    }
  }

  void add(int physical) {
    visible.push_back({.ordinal = static_cast<int>(visible.size()), .physical = physical});
  }
};

}  // namespace

std::array<char, 16> Device::uuid() const {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::size_t host_hash = std::hash<std::string_view>{}(host.data());
  std::array<char, 16> bytes{'s', 'i', 'm'};
  std::memcpy(&bytes[4], &host_hash, sizeof host_hash);
  bytes.back() = static_cast<char>(physical);
  return bytes;
}

std::string Device::pci_bus_id() const {
  return "0000:" + hex(kFirstBus + physical).substr(14) + ":00.0";
}

int Device::attribute(int number) const {
  if (number == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)
    return kFirstBus + physical;
  for (const Attribute& known : kAttributes) {
    if (known.number == number)
      return known.value;
  }
  return 0;
}

int device_count() {
  return static_cast<int>(immortal<Devices>().visible.size());
}

Device& device_at(int ordinal) {
  require(ordinal >= 0 && ordinal < device_count(), Status::invalid_device);
  return immortal<Devices>().visible[ordinal];
}

int driver_version() {
  return settings().driver == DriverKind::old ? 11040 : 13020;
}

}  // namespace gpusim
