#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// The shared objects in this process.
namespace nccltap::shim {

struct LoadedObject {
  // Empty for the main program.
  std::string path;
  std::uintptr_t start = 0;
  std::uintptr_t size = 0;
};

[[nodiscard]] std::vector<LoadedObject> loaded_objects();
[[nodiscard]] std::optional<LoadedObject> object_at(const void* address);
[[nodiscard]] bool is_ours(const void* address);
[[nodiscard]] std::string own_path();

// A handle to an object that is loaded already, which keeps it so. Null for the main program.
[[nodiscard]] void* pin(const std::string& path);

// What the name means to that object and the ones it needs, unless that is us.
[[nodiscard]] void* find_through(const std::string& path, const char* name);
// Its next definition in the global scope.
[[nodiscard]] void* find_after_us(const char* name);
[[nodiscard]] void* find_anywhere(const char* name);

}  // namespace nccltap::shim
