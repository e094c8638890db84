#include "shim/context_ends.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "collectors/shield.h"
#include "collectors/tracer.h"
#include "shim/lifecycle.h"
#include "shim/loaded_objects.h"

namespace nccltap::shim {
namespace {

// In the runtime and in the driver.
constexpr gpu::Result kUnknownError = 999;

[[gnu::noinline]] void let_go_of(ContextEnd end) noexcept {
  if (Tracer* tracer = running_tracer()) {
    shielded([&] { tracer->let_go_of(end); });
  }
}

gpu::Result reset_current_device(gpu::Result (*real)()) {
  let_go_of({});
  return real();
}

gpu::Result reset_device(gpu::Result (*real)(int), int device) {
  let_go_of({.device = device});
  return real(device);
}

gpu::Result destroy_context(gpu::Result (*real)(gpu::Context), gpu::Context context) {
  if (context != nullptr) {
    let_go_of({.context = context});
  }
  return real(context);
}

// The runtime, which nvcc links statically, gets all of the driver's functions from this one.
// Before CUDA 12 it had no `status`, whose register is then passed on unread.
gpu::Result get_address(gpu::Result (*real)(const char*, void**, int, std::uint64_t, void*),
                        const char* name, void** function, int version, std::uint64_t flags,
                        void* status) {
  const gpu::Result result = real(name, function, version, flags, status);
  if (result == gpu::kSuccess && name != nullptr && function != nullptr) {
    *function = hook_context_end(name, *function);
  }
  return result;
}

// Entries into `Body`, each for one real function: there are several versions and runtimes.
template <auto Body>
class Hooks;

template <typename Real, typename... Arguments, gpu::Result (*Body)(Real*, Arguments...)>
class Hooks<Body> {
 public:
  static void* around(void* real) { return around(real, std::make_index_sequence<kSlots>()); }

 private:
  static constexpr std::size_t kSlots = 8;

  template <std::size_t Slot>
  static gpu::Result enter(Arguments... arguments) {
    return Body(reinterpret_cast<Real*>(reals_[Slot].load()), arguments...);
  }

  template <std::size_t... Slots>
  static void* around(void* real, std::index_sequence<Slots...> /*slots*/) {
    const std::array entries{&enter<Slots>...};
    for (std::size_t slot = 0; slot < kSlots; ++slot) {
      void* known = nullptr;
      if (reals_[slot].compare_exchange_strong(known, real) || known == real) {
        return reinterpret_cast<void*>(entries[slot]);
      }
    }
    return real;
  }

  static inline constinit std::array<std::atomic<void*>, kSlots> reals_{};
};

using MakeHook = void* (*)(void* real);

MakeHook hook_maker_for(std::string_view name) {
  if (name.ends_with("_v2")) {
    name.remove_suffix(3);
  }
  if (name == "cudaDeviceReset") {
    return Hooks<reset_current_device>::around;
  }
  if (name == "cuDevicePrimaryCtxReset") {
    return Hooks<reset_device>::around;
  }
  if (name == "cuCtxDestroy") {
    return Hooks<destroy_context>::around;
  }
  if (name == "cuGetProcAddress") {
    return Hooks<get_address>::around;
  }
  return nullptr;
}

bool is_in_runtime(const void* function) {
  const std::optional<LoadedObject> object = object_at(function);
  return object && object->soname.starts_with("libcudart");
}

// What the caller would have reached without our export.
[[gnu::noinline]] void* real_function(const void* caller, const char* name) noexcept {
  void* found = nullptr;
  shielded([&] {
    found = find_after_us(name);
    // The runtime's symbols have versions, so of two runtimes each caller has its own.
    if (found == nullptr || is_in_runtime(found)) {
      const std::optional<LoadedObject> object = object_at(caller);
      void* own = object ? find_in_local_scope(*object, name) : nullptr;
      // An earlier wrapper that passes the call on would find itself.
      found = own != nullptr && (found == nullptr || is_in_runtime(own)) ? own : found;
    }
    found = found != nullptr ? found : find_anywhere(name);
    dlerror();
  });
  return found;
}

template <typename Real, typename... Arguments>
gpu::Result pass_on(gpu::Result (*body)(Real*, Arguments...), void* real, Arguments... arguments) {
  return real != nullptr ? body(reinterpret_cast<Real*>(real), arguments...) : kUnknownError;
}

}  // namespace

bool can_end_context(std::string_view name) {
  return hook_maker_for(name) != nullptr;
}

void* hook_context_end(std::string_view name, void* function) {
  const MakeHook make_hook = hook_maker_for(name);
  return make_hook == nullptr || function == nullptr || is_ours(function) ? function
                                                                          : make_hook(function);
}

extern "C" {

[[gnu::visibility("default")]] gpu::Result cudaDeviceReset() {
  return pass_on(reset_current_device,
                 real_function(__builtin_return_address(0), "cudaDeviceReset"));
}

[[gnu::visibility("default")]] gpu::Result cuDevicePrimaryCtxReset_v2(int device) {
  return pass_on(reset_device,
                 real_function(__builtin_return_address(0), "cuDevicePrimaryCtxReset_v2"), device);
}

[[gnu::visibility("default")]] gpu::Result cuCtxDestroy_v2(gpu::Context context) {
  return pass_on(destroy_context, real_function(__builtin_return_address(0), "cuCtxDestroy_v2"),
                 context);
}

}  // extern "C"
}  // namespace nccltap::shim
