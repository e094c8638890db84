#include "core/memory.h"

#include <sys/mman.h>

#include <cstring>
#include <map>

#include "core/capture.h"
#include "core/immortal.h"
#include "core/kernels.h"
#include "core/lock.h"
#include "core/settings.h"

namespace gpusim {
namespace {

using Allocations = std::map<std::uintptr_t, Allocation>;

Allocations::iterator release(Allocations::iterator entry) {
  const Allocation& allocation = entry->second;
  if (allocation.kind == MemoryKind::device)
    allocation.context->device->memory_used -= allocation.size;
  if (allocation.kind != MemoryKind::registered)
    munmap(reinterpret_cast<void*>(entry->first), allocation.size);
  return immortal<Allocations>().erase(entry);
}

void check_may_allocate(const Context& context) {
  check_usable(context);
  check_unsafe_call();
}

// Looks again when the copy runs, since a graph can outlive its buffers.
void copy_between_allocations(const StreamPtr& stream, void* to, const void* from,
                              std::size_t size) {
  launch_kernel(stream, settings().kernel_length, [=] {
    if (find_allocation(to, size) && find_allocation(from, size))
      std::memmove(to, from, size);
  });
}

void copy_from_pageable(const StreamPtr& stream, void* to, const void* from, std::size_t size) {
  auto staged = std::make_shared<std::vector<char>>();
  {
    const Unlocked unlocked;
    staged->assign(static_cast<const char*>(from), static_cast<const char*>(from) + size);
  }
  launch_kernel(stream, settings().kernel_length, [=] {
    if (find_allocation(to, size))
      std::memcpy(to, staged->data(), size);
  });
}

void copy_to_pageable(const StreamPtr& stream, void* to, const void* from, std::size_t size) {
  launch_kernel(stream, settings().kernel_length);
  synchronize_stream(stream);
  const Unlocked unlocked;
  std::memmove(to, from, size);
}

}  // namespace

void* allocate(const ContextPtr& context, MemoryKind kind, std::size_t size) {
  check_may_allocate(*context);
  if (size == 0)
    return nullptr;
  std::size_t& used = context->device->memory_used;
  require(size <= kDeviceMemory - used, Status::out_of_memory);
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(address != MAP_FAILED, Status::out_of_memory);
  used += kind == MemoryKind::device ? size : 0;
  immortal<Allocations>()[reinterpret_cast<std::uintptr_t>(address)] = {context, kind, size};
  return address;
}

void register_host_memory(const ContextPtr& context, void* address, std::size_t size) {
  check_may_allocate(*context);
  require(address != nullptr && find_allocation(address, 1) == nullptr);
  immortal<Allocations>()[reinterpret_cast<std::uintptr_t>(address)] = {
      context, MemoryKind::registered, size};
}

void free_memory(void* address) {
  auto& allocations = immortal<Allocations>();
  const auto key = reinterpret_cast<std::uintptr_t>(address);
  require(allocations.contains(key));
  const ContextPtr context = allocations.at(key).context;
  check_may_allocate(*context);
  wait_for_context(context);
  if (const auto entry = allocations.find(key); entry != allocations.end())
    release(entry);
}

void free_memory_of(const Context& context) {
  auto& allocations = immortal<Allocations>();
  for (auto entry = allocations.begin(); entry != allocations.end();)
    entry = entry->second.context.get() == &context ? release(entry) : std::next(entry);
}

const Allocation* find_allocation(const void* address, std::size_t size) {
  const auto& allocations = immortal<Allocations>();
  const auto key = reinterpret_cast<std::uintptr_t>(address);
  const auto above = allocations.upper_bound(key);
  if (above == allocations.begin())
    return nullptr;
  const auto& [base, allocation] = *std::prev(above);
  const bool inside = size <= allocation.size && key - base <= allocation.size - size;
  return inside ? &allocation : nullptr;
}

void copy_memory(const StreamPtr& stream, void* to, const void* from, std::size_t size) {
  if (size == 0)
    return;
  require(to != nullptr && from != nullptr);
  if (!find_allocation(to, size))
    copy_to_pageable(stream, to, from, size);
  else if (!find_allocation(from, size))
    copy_from_pageable(stream, to, from, size);
  else
    copy_between_allocations(stream, to, from, size);
}

void set_memory(const StreamPtr& stream, void* address, int byte, std::size_t size) {
  if (size == 0)
    return;
  require(find_allocation(address, size) != nullptr);
  launch_kernel(stream, settings().kernel_length, [=] {
    if (find_allocation(address, size))
      std::memset(address, byte, size);
  });
}

}  // namespace gpusim
