#include "cli/doctor/probe/hip.h"

#include <array>
#include <stdexcept>
#include <string>

namespace nccltap::probe {
namespace {

template <typename... Arguments>
void call_hip(const SharedObject& rccl, const char* name, Arguments... arguments) {
  if (const int result = rccl.find<int(Arguments...)>(name)(arguments...); result != 0) {
    throw std::runtime_error(std::string(name) + " returned " + std::to_string(result) + " (" +
                             rccl.find<const char*(int)>("hipGetErrorName")(result) + ")");
  }
}

}  // namespace

bool uses_hip(const SharedObject& nccl) {
  return nccl.has("hipGetDevice");
}

int hip_version(const SharedObject& rccl) {
  int version = 0;
  call_hip(rccl, "hipRuntimeGetVersion", &version);
  return version;
}

std::vector<GpuDescription> describe_amd_gpus(const SharedObject& rccl) {
  int count = 0;
  call_hip(rccl, "hipGetDeviceCount", &count);
  std::vector<GpuDescription> gpus;
  for (int device = 0; device < count; ++device) {
    std::array<char, 256> name{};
    call_hip(rccl, "hipDeviceGetName", name.data(), static_cast<int>(name.size()) - 1, device);
    GpuDescription& gpu = gpus.emplace_back(GpuDescription{.name = name.data()});
    call_hip(rccl, "hipDeviceComputeCapability", &gpu.major, &gpu.minor, device);
    call_hip(rccl, "hipDeviceTotalMem", &gpu.bytes, device);
  }
  return gpus;
}

}  // namespace nccltap::probe
