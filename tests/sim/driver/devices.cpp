// The driver API: start-up, error names, devices and memory.
#include <cstring>

#include "core/memory.h"
#include "driver/driver_call.h"

#undef cuDeviceGetUuid

using namespace gpusim;

namespace {

CUresult look_up_text(CUresult error, const char* StatusText::*field, const char** text) {
  const StatusText* known = describe(error);
  *text = known ? known->*field : nullptr;
  return known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void store_uuid(CUuuid* uuid, CUdevice device) {
  require(uuid != nullptr);
  std::memcpy(uuid, device_at(device).uuid().data(), sizeof *uuid);
}

void copy_and_wait(void* to, const void* from, std::size_t size) {
  const StreamPtr stream = driver_stream(nullptr);
  copy_memory(stream, to, from, size);
  synchronize_stream(stream);
}

void* as_pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
  const Locked locked;
  enter(Api::driver, GPUSIM_ENTRY);
  try {
    require(flags == 0);
    admit_to_init();
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    return static_cast<CUresult>(failure.status);
  }
}

CUresult cuDriverGetVersion(int* version) {
  if (!version)
    return CUDA_ERROR_INVALID_VALUE;
  const Locked locked;
  *version = driver_version();
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  return look_up_text(error, &StatusText::driver_name, name);
}

CUresult cuGetErrorString(CUresult error, const char** description) {
  return look_up_text(error, &StatusText::description, description);
}

CUresult cuDeviceGetCount(int* count) {
  return driver_call(GPUSIM_ENTRY, [&] { store(count, device_count()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return driver_call(GPUSIM_ENTRY, [&] { store(device, device_at(ordinal).ordinal); });
}

CUresult cuDeviceGetName(char* name, int capacity, CUdevice device) {
  return driver_call(GPUSIM_ENTRY, [&] {
    device_at(device);
    store_text(name, capacity, kDeviceName);
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return driver_call(GPUSIM_ENTRY, [&] { store_uuid(uuid, device); });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return driver_call(GPUSIM_ENTRY, [&] { store_uuid(uuid, device); });
}

CUresult cuDeviceGetPCIBusId(char* id, int capacity, CUdevice device) {
  return driver_call(GPUSIM_ENTRY,
                     [&] { store_text(id, capacity, device_at(device).pci_bus_id()); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return driver_call(GPUSIM_ENTRY, [&] { store(value, device_at(device).attribute(attribute)); });
}

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  return driver_call(GPUSIM_ENTRY, [&] {
    device_at(device);
    store(bytes, kDeviceMemory);
  });
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return driver_call(GPUSIM_ENTRY, [&] {
    const ContextPtr context = current_context();
    check_usable(*context);
    store(free, kDeviceMemory - context->device->memory_used);
    store(total, kDeviceMemory);
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
  return driver_call(GPUSIM_ENTRY, [&] {
    require(size > 0);
    store(address, allocate(current_context(), MemoryKind::device, size));
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return driver_call(GPUSIM_ENTRY, [&] { free_memory(as_pointer(address)); });
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t size) {
  return driver_call(GPUSIM_ENTRY, [&] { copy_and_wait(as_pointer(to), from, size); });
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t size) {
  return driver_call(GPUSIM_ENTRY, [&] { copy_and_wait(to, as_pointer(from), size); });
}

}  // extern "C"
