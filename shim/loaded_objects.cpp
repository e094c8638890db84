#include "shim/loaded_objects.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "shim/dlsym_choice.h"

namespace nccltap::shim {
namespace {

int add_object(dl_phdr_info* info, std::size_t /*size*/, void* list) {
  std::uintptr_t low = std::numeric_limits<std::uintptr_t>::max();
  std::uintptr_t high = 0;
  for (int index = 0; index < info->dlpi_phnum; ++index) {
    const auto& segment = info->dlpi_phdr[index];
    if (segment.p_type == PT_LOAD) {
      low = std::min<std::uintptr_t>(low, segment.p_vaddr);
      high = std::max<std::uintptr_t>(high, segment.p_vaddr + segment.p_memsz);
    }
  }
  try {
    if (low < high) {
      static_cast<std::vector<LoadedObject>*>(list)->push_back(
          {.path = info->dlpi_name, .start = info->dlpi_addr + low, .size = high - low});
    }
    return 0;
  } catch (const std::bad_alloc&) {
    // Not through the loader, which holds its lock.
    return 1;
  }
}

Dl_info own_object() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&own_object), &info);
  return info;
}

}  // namespace

std::vector<LoadedObject> loaded_objects() {
  std::vector<LoadedObject> objects;
  dl_iterate_phdr(add_object, &objects);
  return objects;
}

std::optional<LoadedObject> object_at(const void* address) {
  for (LoadedObject& object : loaded_objects()) {
    if (reinterpret_cast<std::uintptr_t>(address) - object.start < object.size) {
      return std::move(object);
    }
  }
  return std::nullopt;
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

void* find_through(const std::string& path, const char* name) {
  void* handle = pin(path);
  if (handle == nullptr) {
    return nullptr;
  }
  void* found = libc_dlsym()(handle, name);
  dlclose(handle);
  return found != nullptr && is_ours(found) ? nullptr : found;
}

void* find_after_us(const char* name) {
  // Not as a tail call: "next" counts from the return address.
  void* volatile found = libc_dlsym()(RTLD_NEXT, name);
  return found;
}

void* find_anywhere(const char* name) {
  for (const LoadedObject& object : loaded_objects()) {
    if (void* found = find_through(object.path, name)) {
      return found;
    }
  }
  return nullptr;
}

}  // namespace nccltap::shim
