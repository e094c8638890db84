// What dlsym answers for the names that we export. A caller gets a wrapper only where it would
// have got NCCL's function without us.
#include <dlfcn.h>

#include <optional>
#include <string_view>

#include "collectors/shield.h"
#include "shim/api.h"
#include "shim/dlsym_choice.h"
#include "shim/loaded_objects.h"
#include "shim/routes.h"
#include "shim/wrappers.h"

namespace nccltap::shim {
namespace {

// Leaves dlerror() as a failed look-up does.
void* find_nothing(void* /*handle*/, const char* name) {
  return find_after_us(name);
}

void* succeed(void* found) {
  dlerror();
  return found;
}

bool is_own_handle(void* handle) {
  void* own = pin(own_path());
  if (own != nullptr) {
    dlclose(own);
  }
  return handle == own;
}

// The look-up reached our export, in front of NCCL's function or of nothing.
void* wrap_global(void* handle, Api api, void* ours, const void* caller) {
  const char* name = kWrappedNames[api].data();
  const std::optional<LoadedObject> object = object_at(caller);
  const bool has_own_scope = handle == RTLD_DEFAULT && object;
  const bool exists = find_after_us(name) != nullptr ||
                      (has_own_scope && find_through(object->path, name) != nullptr);
  if (!exists) {
    return is_own_handle(handle) ? succeed(ours) : find_nothing(handle, name);
  }
  // The export finds its NCCL by who calls it, and the job may hand this pointer around.
  const Route* route = route_for_caller(caller, api).route;
  return succeed(route == nullptr || route->library->index == 0 ? ours : wrapper_for(*route, api));
}

void* wrap_local(Api api, void* found) {
  // The main program or an earlier preload has it. If that calls on, it calls us.
  if (found == libc_dlsym()(RTLD_DEFAULT, kWrappedNames[api].data())) {
    return succeed(found);
  }
  const Route* route = route_for_object(found);
  const bool leads_there = route != nullptr && route->functions[api] == found;
  return succeed(leads_there ? wrapper_for(*route, api) : found);
}

void* find_wrapped(void* handle, const char* name) {
  const void* const caller = __builtin_return_address(0);
  void* found = next_dlsym()(handle, name);
  if (const std::optional<Api> api = find_api(name); api && found != nullptr) {
    shielded([&] {
      found = is_ours(found) ? wrap_global(handle, *api, found, caller) : wrap_local(*api, found);
    });
  }
  return found;
}

// With STATIC_PLUGIN, NCCL looks in the global scope for a profiler that is not us.
void* find_profiler(void* handle, const char* name) {
  void* found = next_dlsym()(handle, name);
  bool hides = false;
  shielded([&] { hides = found != nullptr && is_ours(found) && !is_own_handle(handle); });
  return hides ? find_after_us(name) : found;
}

}  // namespace

Dlsym choose_for_nccl(void* handle, const char* name) noexcept {
  const std::optional<Api> api = find_api(name);
  if (handle != RTLD_NEXT) {
    if (std::string_view(name).starts_with("ncclProfiler_v") && handle != RTLD_DEFAULT) {
      return find_profiler;
    }
    return api ? find_wrapped : next_dlsym();
  }
  // From an earlier preload, the next definition is ours even where NCCL has none.
  bool exists = true;
  if (api) {
    shielded([&] { exists = find_after_us(name) != nullptr || find_anywhere(name) != nullptr; });
  }
  return exists ? next_dlsym() : find_nothing;
}

}  // namespace nccltap::shim
