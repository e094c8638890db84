// The runtime API: memory and copies.
#include "core/memory.h"

#include "runtime/runtime_call.h"

using namespace gpusim;

namespace {

// The start of cudaPointerAttributes, which both versions share.
struct PointerAttributes {
  int type;
  int device;
  const void* device_pointer;
  const void* host_pointer;
};

PointerAttributes attributes_of(const void* address) {
  const Allocation* allocation = find_allocation(address, 1);
  if (!allocation)
    return {.type = 0, .device = -2, .device_pointer = nullptr, .host_pointer = address};
  const int device = allocation->context->device->ordinal;
  if (allocation->kind == MemoryKind::device)
    return {.type = 2, .device = device, .device_pointer = address, .host_pointer = nullptr};
  return {.type = 1, .device = device, .device_pointer = address, .host_pointer = address};
}

// Freeing null is the customary way to make the context.
void free_unless_null(void* address) {
  check_usable(*runtime_context());
  if (address)
    free_memory(address);
}

}  // namespace

extern "C" {

Status cudaMalloc(void** address, std::size_t size) {
  return runtime_call(
      GPUSIM_ENTRY, [&] { store(address, allocate(runtime_context(), MemoryKind::device, size)); });
}

Status cudaMallocManaged(void** address, std::size_t size, unsigned /*flags*/) {
  return runtime_call(
      GPUSIM_ENTRY, [&] { store(address, allocate(runtime_context(), MemoryKind::device, size)); });
}

Status cudaMallocHost(void** address, std::size_t size) {
  return runtime_call(
      GPUSIM_ENTRY, [&] { store(address, allocate(runtime_context(), MemoryKind::pinned, size)); });
}

Status cudaHostAlloc(void** address, std::size_t size, unsigned /*flags*/) {
  return runtime_call(
      GPUSIM_ENTRY, [&] { store(address, allocate(runtime_context(), MemoryKind::pinned, size)); });
}

Status cudaHostRegister(void* address, std::size_t size, unsigned /*flags*/) {
  return runtime_call(GPUSIM_ENTRY,
                      [&] { register_host_memory(runtime_context(), address, size); });
}

Status cudaFree(void* address) {
  return runtime_call(GPUSIM_ENTRY, [&] { free_unless_null(address); });
}

Status cudaFreeHost(void* address) {
  return runtime_call(GPUSIM_ENTRY, [&] { free_unless_null(address); });
}

Status cudaHostUnregister(void* address) {
  return runtime_call(GPUSIM_ENTRY, [&] { free_memory(address); });
}

Status cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    store(free, kDeviceMemory - runtime_context()->device->memory_used);
    store(total, kDeviceMemory);
  });
}

Status cudaPointerGetAttributes(PointerAttributes* attributes, const void* address) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(attributes, attributes_of(address)); });
}

Status cudaMemcpy(void* to, const void* from, std::size_t size, int /*direction*/) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    const StreamPtr stream = working_stream(nullptr);
    copy_memory(stream, to, from, size);
    synchronize_stream(stream);
  });
}

Status cudaMemcpyAsync(void* to, const void* from, std::size_t size, int /*direction*/,
                       void* stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { copy_memory(working_stream(stream), to, from, size); });
}

Status cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                           std::size_t size, void* stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { copy_memory(working_stream(stream), to, from, size); });
}

Status cudaMemset(void* address, int byte, std::size_t size) {
  return runtime_call(GPUSIM_ENTRY,
                      [&] { set_memory(working_stream(nullptr), address, byte, size); });
}

Status cudaMemsetAsync(void* address, int byte, std::size_t size, void* stream) {
  return runtime_call(GPUSIM_ENTRY,
                      [&] { set_memory(working_stream(stream), address, byte, size); });
}

}  // extern "C"
