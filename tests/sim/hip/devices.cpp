// HIP: errors, devices and memory.
#include <map>
#include <string>
#include <utility>

#include "core/immortal.h"
#include "core/memory.h"
#include "core/stream_log.h"
#include "hip/hip_call.h"
#include "runtime/logged_calls.h"

using namespace gpusim;
using namespace gpusim::hip;

extern "C" {

const char* hipGetErrorName(int error) {
  const Locked locked;
  const StatusText* known = describe(error);
  if (!known)
    return "hipErrorUnknown";
  auto& names = immortal<std::map<int, std::string>>();
  return names.try_emplace(error, std::string("hip") + (known->runtime_name + 4))
      .first->second.c_str();
}

Status hipGetLastError() {
  const Locked locked;
  return std::exchange(this_caller().last_runtime_error, Status::success);
}

Status hipRuntimeGetVersion(int* version) {
  const Locked locked;
  *version = settings().hip_version;
  return remember(Status::success);
}

Status hipGetDeviceCount(int* count) {
  *count = 0;
  return anyones_call(GPUSIM_ENTRY, [&] { store(count, device_count()); });
}

Status hipGetDevice(int* device) {
  return anyones_call(GPUSIM_ENTRY, [&] { store(device, runtime_device()); });
}

Status hipSetDevice(int device) {
  return anyones_call(GPUSIM_ENTRY, [&] { set_runtime_device(device); });
}

Status hipDeviceGetName(char* name, int capacity, int device) {
  return anyones_call(GPUSIM_ENTRY, [&] {
    device_at(device);
    store_text(name, capacity, kDeviceName);
  });
}

Status hipDeviceGetPCIBusId(char* id, int capacity, int device) {
  return anyones_call(GPUSIM_ENTRY,
                      [&] { store_text(id, capacity, device_at(device).pci_bus_id()); });
}

Status hipDeviceComputeCapability(int* major, int* minor, int device) {
  return anyones_call(GPUSIM_ENTRY, [&] {
    device_at(device);
    store(major, 9);
    store(minor, 4);
  });
}

Status hipDeviceTotalMem(std::size_t* bytes, int device) {
  return anyones_call(GPUSIM_ENTRY, [&] {
    device_at(device);
    store(bytes, kDeviceMemory);
  });
}

Status hipMemGetInfo(std::size_t* free, std::size_t* total) {
  return anyones_call(GPUSIM_ENTRY, [&] {
    store(free, kDeviceMemory - runtime_context()->device->memory_used);
    store(total, kDeviceMemory);
  });
}

Status hipDeviceSynchronize() {
  return job_call(GPUSIM_ENTRY, [] {
    const LoggedSync logged(std::nullopt, std::nullopt);
    synchronize_context(runtime_context());
    prepare_next_launch(runtime_stream(nullptr));
  });
}

Status hipDeviceReset() {
  return job_call(GPUSIM_ENTRY, [] { reset_primary_context(runtime_device()); });
}

Status hipMalloc(void** address, std::size_t size) {
  return anyones_call(
      GPUSIM_ENTRY, [&] { store(address, allocate(runtime_context(), MemoryKind::device, size)); });
}

Status hipMemcpy(void* to, const void* from, std::size_t size, int /*direction*/) {
  return anyones_call(GPUSIM_ENTRY, [&] {
    const StreamPtr stream = working_stream(nullptr);
    copy_memory(stream, to, from, size);
    synchronize_stream(stream);
  });
}

Status hipMemcpyAsync(void* to, const void* from, std::size_t size, int /*direction*/,
                      void* stream) {
  return job_call(GPUSIM_ENTRY, [&] { copy_memory(working_stream(stream), to, from, size); });
}

Status hipMemcpyWithStream(void* to, const void* from, std::size_t size, int direction,
                           void* stream) {
  return job_call(GPUSIM_ENTRY, [&] {
    constexpr int kDeviceToDevice = 3;
    copy_memory(working_stream(stream), to, from, size);
    if (direction != kDeviceToDevice)
      logged_synchronize(stream);
  });
}

}  // extern "C"
