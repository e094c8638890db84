#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace nccltap {

// ../lib/nccltap.so, seen from this program. Throws std::runtime_error if it is not there.
[[nodiscard]] std::filesystem::path find_library();

// What LD_PRELOAD holds, but for copies of the library: two would record each call twice.
[[nodiscard]] std::vector<std::string> preloads_of_others();

// A value for LD_PRELOAD that loads the library before those that are named there already. It is
// good for as long as this object lives.
class Preload {
 public:
  explicit Preload(const std::filesystem::path& library);
  Preload(const Preload&) = delete;
  Preload& operator=(const Preload&) = delete;
  ~Preload();

  [[nodiscard]] const std::string& value() const { return value_; }

 private:
  std::filesystem::path link_folder_;
  std::string value_;
};

}  // namespace nccltap
