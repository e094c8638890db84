#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// The shared objects in this process.
namespace nccltap::shim {

struct MappedRange {
  std::uintptr_t start = 0;
  std::uintptr_t size = 0;

  bool operator==(const MappedRange&) const = default;
};

struct LoadedObject {
  // Empty for the main program.
  std::string path;
  // Not one range: other libraries get loaded into the gaps of what the kernel has mapped.
  std::vector<MappedRange> segments;
  // The names by which others ask for it, and by which it asks for others.
  std::string soname;
  std::vector<std::string> needed;
  // Its own definition of the name that was asked about, unless it is us.
  void* definition = nullptr;

  [[nodiscard]] std::optional<MappedRange> segment_at(const void* address) const;
  [[nodiscard]] bool holds(const void* address) const { return segment_at(address).has_value(); }
};

// In the order of loading: the main program, then the preloads.
[[nodiscard]] std::vector<LoadedObject> loaded_objects(const char* name = nullptr);
[[nodiscard]] std::optional<LoadedObject> object_at(const void* address);
// The segment of that object that holds the caller.
[[nodiscard]] MappedRange code_around(const void* caller,
                                      const std::optional<LoadedObject>& object);
[[nodiscard]] bool is_ours(const void* address);
[[nodiscard]] std::string own_path();

// A handle to an object that is loaded already, which keeps it so. Null for the main program.
[[nodiscard]] void* pin(const std::string& path);
// The dlclose that the job would have called without us.
int close_object(void* handle);
// How many objects have been unloaded so far.
[[nodiscard]] std::uint64_t unload_count();

// What the name means to the object of that path or soname, and the ones it needs, leaving us out.
[[nodiscard]] void* find_through(const std::string& path, const char* name);
// What it means to that object outside the global scope. That takes in everything that was opened
// together with it, which it need not have asked for.
[[nodiscard]] void* find_in_local_scope(const LoadedObject& object, const char* name);
// The definitions that it could mean there, in the order in which the linker looks.
[[nodiscard]] std::vector<void*> all_in_local_scope(const LoadedObject& object, const char* name);
// Its next definition in the global scope.
[[nodiscard]] void* find_after_us(const char* name);
[[nodiscard]] void* find_anywhere(const char* name);
// Its first definition, the main program's included, whose object then stays loaded.
[[nodiscard]] void* find_and_pin(const char* name);

// Whether our export of this name is the next definition after that caller's object.
[[nodiscard]] bool are_we_next(const void* caller, const char* name);

}  // namespace nccltap::shim
