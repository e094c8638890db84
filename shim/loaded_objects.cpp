#include "shim/loaded_objects.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <atomic>
#include <span>
#include <string_view>
#include <utility>

#include "shim/dlsym_choice.h"
#include "shim/dynamic_section.h"

namespace nccltap::shim {
namespace {

struct Listing {
  const char* name = nullptr;
  std::vector<LoadedObject> objects;
};

using ObjectOrder = std::vector<const LoadedObject*>;

LoadedObject describe(const dl_phdr_info& info, const char* name) {
  LoadedObject object{.path = info.dlpi_name};
  for (const auto& header : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    if (header.p_type == PT_LOAD) {
      object.segments.push_back({.start = info.dlpi_addr + header.p_vaddr, .size = header.p_memsz});
    }
  }
  const DynamicSection section(info);
  for (const std::string_view soname : section.names(DT_SONAME)) {
    object.soname = soname;
  }
  for (const std::string_view needed : section.names(DT_NEEDED)) {
    object.needed.emplace_back(needed);
  }
  // The main program's own is in the global scope, ahead of ours.
  if (name != nullptr && !object.path.empty() &&
      !object.holds(reinterpret_cast<void*>(&describe))) {
    object.definition = section.function(name);
  }
  return object;
}

int add_object(dl_phdr_info* info, std::size_t /*size*/, void* data) {
  try {
    auto& listing = *static_cast<Listing*>(data);
    listing.objects.push_back(describe(*info, listing.name));
    return 0;
  } catch (const std::bad_alloc&) {
    // Not through the loader, which holds its lock.
    return 1;
  }
}

bool is_called(const LoadedObject& object, std::string_view name) {
  const std::string_view path = object.path;
  return !path.empty() &&
         (name == object.soname || name == path || name == path.substr(path.rfind('/') + 1));
}

void add_once(ObjectOrder& order, const LoadedObject& object) {
  if (std::ranges::find(order, &object) == order.end()) {
    order.push_back(&object);
  }
}

// The object itself and all that need it, directly or not, in the order of loading.
ObjectOrder users_of(const LoadedObject& object, const std::vector<LoadedObject>& objects) {
  ObjectOrder users{&object};
  for (std::size_t next = 0; next < users.size(); ++next) {
    for (const LoadedObject& other : objects) {
      if (std::ranges::any_of(other.needed, [&](const std::string& name) {
            return is_called(*users[next], name);
          })) {
        add_once(users, other);
      }
    }
  }
  std::ranges::sort(users);
  return users;
}

const LoadedObject* find_called(std::string_view name, const std::vector<LoadedObject>& objects) {
  const auto found =
      std::ranges::find_if(objects, [&](const LoadedObject& one) { return is_called(one, name); });
  return found != objects.end() ? &*found : nullptr;
}

// Adds the object and those that it needs, breadth first, as far as they are new.
void add_scope(const LoadedObject& object, const std::vector<LoadedObject>& objects,
               ObjectOrder& scope) {
  std::size_t next = scope.size();
  for (add_once(scope, object); next < scope.size(); ++next) {
    for (const std::string& name : scope[next]->needed) {
      if (const LoadedObject* const needed = find_called(name, objects)) {
        add_once(scope, *needed);
      }
    }
  }
}

std::vector<void*> definitions_in(const ObjectOrder& scope) {
  std::vector<void*> definitions;
  for (const LoadedObject* object : scope) {
    if (object->definition != nullptr) {
      definitions.push_back(object->definition);
    }
  }
  return definitions;
}

void* first_of(const std::vector<void*>& definitions) {
  return definitions.empty() ? nullptr : definitions.front();
}

Dl_info own_object() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&own_object), &info);
  return info;
}

}  // namespace

std::optional<MappedRange> LoadedObject::segment_at(const void* address) const {
  for (const MappedRange& segment : segments) {
    if (reinterpret_cast<std::uintptr_t>(address) - segment.start < segment.size) {
      return segment;
    }
  }
  return std::nullopt;
}

std::vector<LoadedObject> loaded_objects(const char* name) {
  Listing listing{.name = name};
  dl_iterate_phdr(add_object, &listing);
  return std::move(listing.objects);
}

std::optional<LoadedObject> object_at(const void* address) {
  for (LoadedObject& object : loaded_objects()) {
    if (object.holds(address)) {
      return std::move(object);
    }
  }
  return std::nullopt;
}

MappedRange code_around(const void* caller, const std::optional<LoadedObject>& object) {
  constexpr std::uintptr_t kPageSize = 4096;
  // Code made at run time belongs to no object.
  const MappedRange page{.start = reinterpret_cast<std::uintptr_t>(caller) / kPageSize * kPageSize,
                         .size = kPageSize};
  return object ? object->segment_at(caller).value_or(page) : page;
}

bool is_ours(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && info.dli_fbase == own_object().dli_fbase;
}

std::string own_path() {
  const char* path = own_object().dli_fname;
  return path != nullptr ? path : "";
}

void* pin(const std::string& path) {
  return path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
}

int close_object(void* handle) {
  static constinit std::atomic<void*> next{nullptr};
  if (next == nullptr) {
    next = find_after_us("dlclose");
  }
  return reinterpret_cast<int (*)(void*)>(next.load())(handle);
}

std::uint64_t unload_count() {
  std::uint64_t count = 0;
  const auto read_first = [](dl_phdr_info* info, std::size_t /*size*/, void* result) {
    *static_cast<std::uint64_t*>(result) = info->dlpi_subs;
    return 1;
  };
  dl_iterate_phdr(read_first, &count);
  return count;
}

void* find_through(const std::string& path, const char* name) {
  const std::vector<LoadedObject> objects = loaded_objects(name);
  ObjectOrder scope;
  if (const LoadedObject* const object = find_called(path, objects)) {
    add_scope(*object, objects, scope);
  }
  return first_of(definitions_in(scope));
}

std::vector<void*> all_in_local_scope(const LoadedObject& object, const char* name) {
  const std::vector<LoadedObject> objects = loaded_objects(name);
  const auto listed = std::ranges::find(objects, object.path, &LoadedObject::path);
  ObjectOrder scope;
  for (const LoadedObject* user : listed != objects.end() ? users_of(*listed, objects) : scope) {
    add_scope(*user, objects, scope);
  }
  return definitions_in(scope);
}

void* find_in_local_scope(const LoadedObject& object, const char* name) {
  return first_of(all_in_local_scope(object, name));
}

void* find_after_us(const char* name) {
  // Not as a tail call: "next" counts from the return address.
  void* volatile found = libc_dlsym()(RTLD_NEXT, name);
  return found;
}

void* find_anywhere(const char* name) {
  for (const LoadedObject& object : loaded_objects(name)) {
    if (object.definition != nullptr) {
      return object.definition;
    }
  }
  return nullptr;
}

void* find_and_pin(const char* name) {
  struct Search {
    const char* name;
    void* definition = nullptr;
  } search{name};
  const auto look = [](dl_phdr_info* info, std::size_t /*size*/, void* argument) {
    Search& wanted = *static_cast<Search*>(argument);
    wanted.definition = DynamicSection(*info).function(wanted.name);
    return wanted.definition != nullptr ? 1 : 0;
  };
  dl_iterate_phdr(look, &search);
  if (const std::optional<LoadedObject> object = object_at(search.definition)) {
    [[maybe_unused]] const void* const never_closed = pin(object->path);
  }
  return search.definition;
}

bool are_we_next(const void* caller, const char* name) {
  bool is_after_caller = false;
  for (const LoadedObject& object : loaded_objects(name)) {
    if (object.holds(own_object().dli_fbase)) {
      return is_after_caller;
    }
    if (is_after_caller && object.definition != nullptr) {
      return false;
    }
    is_after_caller = is_after_caller || object.holds(caller);
  }
  return false;
}

}  // namespace nccltap::shim
