#pragma once

#include <dlfcn.h>
#include <link.h>

#include <stdexcept>
#include <string>

namespace nccltap::probe {

// The loader could not open the file, or the file lacks a function.
class LoadError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Stays loaded: neither CUDA nor NCCL survives being closed.
class SharedObject {
 public:
  explicit SharedObject(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_LAZY)) {
    if (handle_ == nullptr) {
      throw LoadError(dlerror());
    }
  }

  [[nodiscard]] std::string path() const {
    link_map* map = nullptr;
    return dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
  }

  // Itself, or in one of the libraries that it needs.
  [[nodiscard]] bool has(const char* name) const { return dlsym(handle_, name) != nullptr; }

  template <typename Function>
  [[nodiscard]] Function* find(const char* name) const {
    void* const found = dlsym(handle_, name);
    if (found == nullptr) {
      throw LoadError(path() + " has no " + name);
    }
    return reinterpret_cast<Function*>(found);
  }

 private:
  void* handle_;
};

}  // namespace nccltap::probe
