// Contexts, and each thread's stack of current ones.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "core/device.h"
#include "core/timeline.h"

namespace gpusim {

struct Stream;
using StreamPtr = std::shared_ptr<Stream>;

struct Context {
  Device* device = nullptr;
  // A primary context keeps its handle when it is reset, and gets a new id.
  void* handle = nullptr;
  std::uint64_t id = 0;
  bool primary = false;
  bool destroyed = false;

  StreamPtr legacy_stream;
  std::map<int, StreamPtr> per_thread_streams;
  // Every stream that may still have work, destroyed ones included.
  std::vector<StreamPtr> recently_used;
  struct QueuePool {
    std::vector<std::shared_ptr<HardwareQueue>> queues;
    std::size_t streams_created = 0;
  };
  // HIP has one for each priority.
  std::map<int, QueuePool> queue_pools;
};

using ContextPtr = std::shared_ptr<Context>;

// Makes the device's primary context if it is not active.
ContextPtr retain_primary_context(int device);
void release_primary_context(int device);
void reset_primary_context(int device);
bool primary_context_is_active(int device);

ContextPtr create_context(int device);
void destroy_context(void* handle);

// Fails if the context has ended, or has a sticky error.
void check_usable(const Context& context);
ContextPtr find_context(void* handle);

void* current_context_handle();
ContextPtr current_context();
void set_current_context(void* handle);
void push_context(void* handle);
void* pop_context();

// The runtime's view: with no context current, the device is 0, and its context is made on demand.
int runtime_device();
void set_runtime_device(int device);
ContextPtr runtime_context();

void synchronize_context(const ContextPtr& context);
// The same wait, but allowed during a capture.
void wait_for_context(const ContextPtr& context);

}  // namespace gpusim
