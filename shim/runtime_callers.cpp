#include "shim/runtime_callers.h"

#include <algorithm>
#include <vector>

#include "collectors/shield.h"
#include "shim/cuda_hooks.h"
#include "shim/lifecycle.h"
#include "shim/loaded_objects.h"

namespace nccltap::shim {
namespace {

// Beyond these, each call is looked up.
constinit std::array<RuntimeCaller, 256> runtime_callers;

RuntimeCaller* add_runtime_caller(const void* caller) noexcept {
  MappedRange code;
  bool is_nccl = false;
  shielded([&] {
    code = code_around(caller, object_at(caller));
    is_nccl = std::ranges::any_of(loaded_objects("ncclGetVersion"), [&](const LoadedObject& one) {
      return one.definition != nullptr && !one.path.empty() && one.holds(caller);
    });
  });
  for (RuntimeCaller& place : runtime_callers) {
    if (std::uintptr_t free = 0;
        code.size > 0 && place.start.compare_exchange_strong(free, code.start)) {
      place.is_nccl = is_nccl;
      place.size = code.size;
      return &place;
    }
  }
  return nullptr;
}

// Another object, with another runtime, may take the addresses of one that has gone.
void forget_unloaded_callers() {
  const std::vector<LoadedObject> objects = loaded_objects();
  const auto is_loaded = [&](const void* address) {
    return std::ranges::any_of(objects,
                               [&](const LoadedObject& one) { return one.holds(address); });
  };
  for (RuntimeCaller& caller : runtime_callers) {
    if (caller.size == 0) {
      continue;
    }
    const bool has_gone = !is_loaded(reinterpret_cast<const void*>(caller.start.load()));
    for (std::atomic<void*>& function : caller.functions) {
      if (has_gone || !is_loaded(function)) {
        function = nullptr;
      }
    }
    if (has_gone && caller.size.exchange(0) != 0) {
      caller.start = 0;
    }
  }
}

}  // namespace

void* route_runtime_call(const void* caller, std::size_t index, const char* name) noexcept {
  auto* entry = std::ranges::find_if(runtime_callers,
                                     [&](const RuntimeCaller& one) { return one.covers(caller); });
  entry = entry != runtime_callers.end() ? entry : add_runtime_caller(caller);
  void* function = entry != nullptr ? entry->functions[index].load() : nullptr;
  if (function == nullptr) {
    function = find_cuda_function(caller, name);
    if (entry != nullptr) {
      entry->functions[index] = function;
    }
  }
  this_thread.last_runtime_caller = entry;
  return function;
}

extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  const bool has_callers =
      std::ranges::any_of(runtime_callers, [](const RuntimeCaller& one) { return one.size != 0; });
  const std::uint64_t unloads = has_callers ? unload_count() : 0;
  const int result = close_object(handle);
  if (has_callers && unload_count() != unloads) {
    shielded(forget_unloaded_callers);
  }
  return result;
}

}  // namespace nccltap::shim
