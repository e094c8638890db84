#include "shim/context_ends.h"

#include <cstdint>

#include "collectors/shield.h"
#include "collectors/tracer.h"
#include "shim/cuda_hooks.h"
#include "shim/lifecycle.h"
#include "shim/loaded_objects.h"
#include "shim/runtime_wrappers.h"

namespace nccltap::shim {
namespace {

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
    *function = hook_cuda_call(name, *function);
  }
  return result;
}

MakeHook hook_maker_for(std::string_view name) {
  if (const MakeHook make_hook = runtime_hook_maker_for(name)) {
    return make_hook;
  }
  if (name.ends_with("_v2")) {
    name.remove_suffix(3);
  }
  if (is_any_of(name, "cudaDeviceReset", "hipDeviceReset")) {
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

template <typename Real, typename... Arguments>
gpu::Result pass_on(gpu::Result (*body)(Real*, Arguments...), void* real, Arguments... arguments) {
  return real != nullptr ? body(reinterpret_cast<Real*>(real), arguments...) : kUnknownCudaError;
}

}  // namespace

bool is_hooked_cuda_call(std::string_view name) {
  return hook_maker_for(name) != nullptr;
}

void* hook_cuda_call(std::string_view name, void* function) {
  const MakeHook make_hook = hook_maker_for(name);
  return make_hook == nullptr || function == nullptr || is_ours(function) ? function
                                                                          : make_hook(function);
}

extern "C" {

[[gnu::visibility("default")]] gpu::Result cudaDeviceReset() {
  return pass_on(reset_current_device,
                 find_cuda_function(__builtin_return_address(0), "cudaDeviceReset"));
}

[[gnu::visibility("default")]] gpu::Result hipDeviceReset() {
  return pass_on(reset_current_device,
                 find_cuda_function(__builtin_return_address(0), "hipDeviceReset"));
}

[[gnu::visibility("default")]] gpu::Result cuDevicePrimaryCtxReset_v2(int device) {
  return pass_on(reset_device,
                 find_cuda_function(__builtin_return_address(0), "cuDevicePrimaryCtxReset_v2"),
                 device);
}

[[gnu::visibility("default")]] gpu::Result cuCtxDestroy_v2(gpu::Context context) {
  return pass_on(destroy_context,
                 find_cuda_function(__builtin_return_address(0), "cuCtxDestroy_v2"), context);
}

}  // extern "C"
}  // namespace nccltap::shim
