// Device memory is host memory, and copies are real.
#pragma once

#include <cstddef>

#include "core/stream.h"

namespace gpusim {

enum class MemoryKind { device, pinned, registered };

struct Allocation {
  ContextPtr context;
  MemoryKind kind;
  std::size_t size;
};

void* allocate(const ContextPtr& context, MemoryKind kind, std::size_t size);
void register_host_memory(const ContextPtr& context, void* address, std::size_t size);
// Waits for the context's work first, as CUDA does.
void free_memory(void* address);
void free_memory_of(const Context& context);

// Null unless one allocation holds all of these bytes.
const Allocation* find_allocation(const void* address, std::size_t size);

// With pageable memory, the source is read before this returns, or the result is waited for.
void copy_memory(const StreamPtr& stream, void* to, const void* from, std::size_t size);
void set_memory(const StreamPtr& stream, void* address, int byte, std::size_t size);

}  // namespace gpusim
