#include "cli/doctor/probe/gpu.h"

#include <array>
#include <stdexcept>

#include "cli/doctor/probe/shared_object.h"
#include "spin_ptx.h"

// Calls the driver's function of exactly that name, with cuda.h's prototype. Names are spelled with
// their `_v2`, so that a newer header cannot choose a version that an older driver lacks.
#define CALL_DRIVER(name, ...)                                          \
  do {                                                                  \
    static auto* const function = driver().find<decltype(name)>(#name); \
    require_success(function(__VA_ARGS__), #name);                      \
  } while (false)

namespace nccltap::probe {
namespace {

const SharedObject& driver() {
  static const SharedObject opened("libcuda.so.1");
  return opened;
}

void require_success(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) {
    return;
  }
  const char* name = nullptr;
  driver().find<decltype(cuGetErrorName)>("cuGetErrorName")(result, &name);
  throw std::runtime_error(std::string(call) + " returned " + std::to_string(result) + " (" +
                           (name != nullptr ? name : "unknown") + ")");
}

CUdevice device_at(int ordinal) {
  CUdevice device = 0;
  CALL_DRIVER(cuDeviceGet, &device, ordinal);
  return device;
}

GpuDescription describe(CUdevice device) {
  std::array<char, 256> name{};
  CALL_DRIVER(cuDeviceGetName, name.data(), static_cast<int>(name.size()) - 1, device);
  GpuDescription gpu{.name = name.data()};
  CALL_DRIVER(cuDeviceGetAttribute, &gpu.major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
              device);
  CALL_DRIVER(cuDeviceGetAttribute, &gpu.minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
              device);
  CALL_DRIVER(cuDeviceTotalMem_v2, &gpu.bytes, device);
  CALL_DRIVER(cuDeviceGetPCIBusId, name.data(), static_cast<int>(name.size()) - 1, device);
  gpu.bus_id = name.data();
  return gpu;
}

}  // namespace

int driver_version() {
  int version = 0;
  CALL_DRIVER(cuDriverGetVersion, &version);
  return version;
}

std::vector<GpuDescription> describe_gpus() {
  CALL_DRIVER(cuInit, 0);
  int count = 0;
  CALL_DRIVER(cuDeviceGetCount, &count);
  std::vector<GpuDescription> gpus;
  gpus.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    gpus.push_back(describe(device_at(ordinal)));
  }
  return gpus;
}

Gpu::Gpu(int ordinal) {
  CALL_DRIVER(cuInit, 0);
  CALL_DRIVER(cuDevicePrimaryCtxRetain, &context_, device_at(ordinal));
  make_current();
  CUmodule module = nullptr;
  CALL_DRIVER(cuModuleLoadData, &module, kSpinPtx);
  CALL_DRIVER(cuModuleGetFunction, &spin_, module, "spin");
}

void Gpu::make_current() const {
  CALL_DRIVER(cuCtxSetCurrent, context_);
}

CUstream Gpu::make_stream() const {
  make_current();
  CUstream stream = nullptr;
  CALL_DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

CUevent Gpu::make_untimed_event() const {
  make_current();
  CUevent event = nullptr;
  CALL_DRIVER(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  return event;
}

void* Gpu::upload(const std::vector<float>& values) const {
  make_current();
  const std::size_t bytes = values.size() * sizeof(float);
  CUdeviceptr buffer = 0;
  CALL_DRIVER(cuMemAlloc_v2, &buffer, bytes);
  CALL_DRIVER(cuMemcpyHtoD_v2, buffer, values.data(), bytes);
  // A copy from pageable memory may return before it has arrived.
  synchronize(nullptr);
  return reinterpret_cast<void*>(buffer);
}

float Gpu::first_value_of(const void* buffer) const {
  make_current();
  float value = 0;
  CALL_DRIVER(cuMemcpyDtoH_v2, &value, reinterpret_cast<CUdeviceptr>(buffer), sizeof value);
  return value;
}

void Gpu::spin(CUstream stream, std::int64_t length_ns) const {
  make_current();
  std::array<void*, 1> arguments{&length_ns};
  CALL_DRIVER(cuLaunchKernel, spin_, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr);
}

void Gpu::record(CUevent event, CUstream stream) const {
  make_current();
  CALL_DRIVER(cuEventRecord, event, stream);
}

void Gpu::make_wait(CUstream stream, CUevent event) const {
  make_current();
  CALL_DRIVER(cuStreamWaitEvent, stream, event, 0);
}

void Gpu::synchronize(CUstream stream) const {
  make_current();
  CALL_DRIVER(cuStreamSynchronize, stream);
}

}  // namespace nccltap::probe
