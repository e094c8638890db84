#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "collectors/gpu/driver.h"

namespace nccltap::gpu {

class Loader {
 public:
  Loader(void* library, decltype(Runtime::find) find) : library_(library), find_(find) {}

  // Takes the first of the names that exists.
  template <typename Function>
  void want(Function& function, std::initializer_list<const char*> names) {
    for (const char* name : names) {
      if (function == nullptr) {
        function = reinterpret_cast<Function>(find_(library_, name));
      }
    }
  }

  template <typename Function>
  void need(Function& function, std::initializer_list<const char*> names) {
    want(function, names);
    if (function == nullptr) {
      missing = *names.begin();
    }
  }

  const char* missing = nullptr;

 private:
  void* library_;
  decltype(Runtime::find) find_;
};

// Nothing, with the reason in `why_not`, where there is no usable driver.
[[nodiscard]] std::optional<Driver> load_cuda(std::string& why_not);
[[nodiscard]] std::optional<Driver> load_hip(const Runtime& runtime, std::string& why_not);

}  // namespace nccltap::gpu
