#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "model/descriptor.h"

namespace nccltap {

// A new private folder, which goes with all that is in it. Throws std::system_error.
class TemporaryFolder {
 public:
  // TMPDIR if that is a folder, and otherwise /tmp.
  [[nodiscard]] static std::filesystem::path usual_parent() {
    std::error_code error;
    const std::filesystem::path parent = std::filesystem::temp_directory_path(error);
    return error ? "/tmp" : std::filesystem::absolute(parent);
  }

  explicit TemporaryFolder(std::string_view prefix,
                           const std::filesystem::path& parent = usual_parent()) {
    std::string name = (parent / prefix).native() + "-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      throw_errno(name);
    }
    path_ = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace nccltap
