#pragma once

#include <unistd.h>

#include <filesystem>
#include <random>
#include <string>
#include <system_error>

#include "model/numbers.h"

namespace nccltap::cli {

// How `run` lets its ranks know that the job was told to stop. They install no signal handler, and
// could not otherwise tell Ctrl-C from a peer's failure.
class StopFile {
 public:
  StopFile() {
    std::error_code no_folder;
    path_ = std::filesystem::temp_directory_path(no_folder) /
            ("nccltap-stop-" + std::to_string(getpid()) + '-' + to_hex(std::random_device()()));
    path_ = std::filesystem::absolute(path_, no_folder);
  }
  StopFile(const StopFile&) = delete;
  StopFile& operator=(const StopFile&) = delete;
  ~StopFile() { rmdir(path_.c_str()); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // A folder, since making one never follows a link that another user has put there.
  void make() const {
    std::error_code ignored;
    std::filesystem::create_directory(path_, ignored);
  }

 private:
  std::filesystem::path path_;
};

}  // namespace nccltap::cli
