#include "shim/routes.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "collectors/log.h"
#include "collectors/shield.h"
#include "shim/dlsym_choice.h"
#include "shim/loaded_objects.h"

namespace nccltap::shim {
namespace {

constexpr std::size_t kMostCallers = 256;

// Entries are only added, so readers need no lock. Nothing here has a destructor.
template <typename Item, std::size_t Capacity>
struct Registry {
  std::array<Item, Capacity> items{};
  std::atomic<std::size_t> size{0};

  template <typename Predicate>
  Item* find(Predicate predicate) {
    for (std::size_t index = 0; index < size; ++index) {
      if (predicate(items[index])) {
        return &items[index];
      }
    }
    return nullptr;
  }

  // Under the lock.
  Item* add(const Item& item) {
    if (size == Capacity) {
      return nullptr;
    }
    items[size] = item;
    return &items[size++];
  }
};

struct Copy {
  void* handle = nullptr;
  nccl::Library library;
};

// Never held over a call into the dynamic linker, whose own lock a constructor's thread may have.
constinit std::mutex lock_for_adding;
constinit Registry<Copy, nccl::Library::kMost> copies;
constinit Registry<Route, Route::kMost> routes;
constinit Registry<CallerRoute, kMostCallers> callers;
constinit std::array<std::atomic<bool>, kMostCallers> is_caller_loaded{};
// For callers beyond the registry's capacity, which only their thread remembers.
constinit const std::atomic<bool> kTakenAsLoaded{true};

void* find_in(void* handle, const char* name) {
  void* found = libc_dlsym()(handle, name);
  return found != nullptr && is_ours(found) ? nullptr : found;
}

template <typename Function>
void find_in(void* handle, const char* name, Function& function) {
  function = reinterpret_cast<Function>(find_in(handle, name));
}

// A wheel bundles its own HIP, so it is the one that this RCCL needs, and never the system's. HIP's
// mere presence proves nothing: MPI may load it beside NCCL.
gpu::Runtime runtime_of(void* handle, std::string_view path) {
  constexpr const char* kOfHip = "hipGetDevice";
  void* symbol = find_in(handle, kOfHip);
  if (symbol == nullptr && path.substr(path.rfind('/') + 1).starts_with("librccl")) {
    symbol = find_anywhere(kOfHip);
  }
  const std::optional<LoadedObject> hip = symbol != nullptr ? object_at(symbol) : std::nullopt;
  return hip ? gpu::Runtime{.hip = pin(hip->path), .find = libc_dlsym()} : gpu::Runtime{};
}

Copy describe_copy(void* handle) {
  Copy copy{.handle = handle};
  find_in(handle, "ncclGetVersion", copy.library.get_version);
  find_in(handle, "ncclCommCount", copy.library.comm_count);
  find_in(handle, "ncclCommUserRank", copy.library.comm_user_rank);
  find_in(handle, "ncclCommCuDevice", copy.library.comm_cu_device);
  find_in(handle, "ncclGetLastError", copy.library.get_last_error);
  // The linker's own text, which lasts as long as the object is pinned.
  link_map* map = nullptr;
  copy.library.path = dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
  copy.library.runtime = runtime_of(handle, copy.library.path);
  return copy;
}

const Route* make_route(const void* symbol, bool through_global_scope) {
  const std::optional<LoadedObject> object = object_at(symbol);
  // Pinned for good: the job may close its handle and keep our wrapper, or open it again.
  void* handle = object ? pin(object->path) : nullptr;
  if (handle == nullptr) {
    return nullptr;
  }
  Copy described = describe_copy(handle);
  Route route;
  for (Api api = 0; api < kWrappedNames.size(); ++api) {
    const char* name = kWrappedNames[api].data();
    void* global = through_global_scope ? find_after_us(name) : nullptr;
    route.functions[api] = global != nullptr ? global : find_in(handle, name);
  }

  const std::lock_guard lock(lock_for_adding);
  Copy* copy = copies.find([&](const Copy& known) { return known.handle == handle; });
  if (copy == nullptr) {
    described.library.index = copies.size;
    copy = copies.add(described);
  }
  if (copy == nullptr) {
    log::fault("this process has too many copies of NCCL, and the last is not traced");
    return through_global_scope ? new Route(route) : nullptr;
  }
  route.library = &copy->library;
  route.slot = routes.size;
  const Route* same = routes.find([&](const Route& known) {
    return known.library == route.library && known.functions == route.functions;
  });
  return same != nullptr ? same : routes.add(route);
}

// Any symbol of the NCCL that this caller would use. PyTorch loads it outside the global scope.
const void* find_nccl(const std::optional<LoadedObject>& caller, Api api) {
  const char* const called = kWrappedNames[api].data();
  // Other preloads wrap the public names, but hardly the profiling ones.
  const std::array<const char*, 3> names{"pncclGetVersion", "ncclGetVersion", called};
  for (const char* name : names) {
    void* found = find_after_us(name);
    if (found == nullptr && caller) {
      found = find_in_local_scope(*caller, name);
    }
    if (found == nullptr && copies.size > 0) {
      found = find_in(copies.items[0].handle, name);
    }
    if (found == nullptr) {
      found = find_through("libnccl.so.2", name);
    }
    if (found == nullptr) {
      found = find_anywhere(name);
    }
    if (found != nullptr) {
      return found;
    }
  }
  return nullptr;
}

CallerRoute remember(CallerRoute caller) {
  const std::lock_guard lock(lock_for_adding);
  // An object that is opened again and again keeps one entry.
  const CallerRoute* entry = callers.find([&](const CallerRoute& known) {
    return known.start == caller.start && known.size == caller.size && known.route == caller.route;
  });
  if (entry == nullptr) {
    const bool has_room = callers.size < kMostCallers;
    caller.is_loaded = has_room ? &is_caller_loaded[callers.size] : &kTakenAsLoaded;
    entry = callers.add(caller);
  }
  if (entry == nullptr) {
    return caller;
  }
  is_caller_loaded[entry - callers.items.data()] = true;
  return *entry;
}

}  // namespace

CallerRoute route_for_caller(const void* caller, Api api) noexcept {
  const auto covers_caller = [&](const CallerRoute& known) { return known.covers(caller); };
  if (const CallerRoute* known = callers.find(covers_caller)) {
    return *known;
  }
  CallerRoute found;
  shielded([&] {
    const std::optional<LoadedObject> object = object_at(caller);
    const void* symbol = find_nccl(object, api);
    const Route* route = symbol != nullptr ? make_route(symbol, true) : nullptr;
    // The job must not find our misses in its own dlerror().
    dlerror();
    // A failure is not remembered: NCCL may yet be loaded.
    if (route != nullptr) {
      const MappedRange code = code_around(caller, object);
      found = remember({.start = code.start, .size = code.size, .route = route});
    }
  });
  return found;
}

const Route* route_for_object(const void* function) {
  return make_route(function, false);
}

const Route& route_in_slot(std::size_t slot) {
  return routes.items[slot];
}

const Route& route_to(const nccl::Library& library) {
  return *routes.find([&](const Route& route) { return route.library == &library; });
}

void recheck_callers() noexcept {
  static constinit std::atomic<std::uint64_t> unloads_seen{0};
  const std::uint64_t unloads = unload_count();
  if (unloads_seen.exchange(unloads) != unloads) {
    for (std::atomic<bool>& is_loaded : is_caller_loaded) {
      is_loaded = false;
    }
  }
}

void reset_route_lock() {
  std::construct_at(&lock_for_adding);
}

}  // namespace nccltap::shim
