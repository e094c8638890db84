#pragma once

#include <chrono>
#include <filesystem>
#include <stdexcept>
#include <string>

#include "system/child.h"

namespace nccltap {

struct ToolEnd {
  // "was killed by Segmentation fault" and the like. Empty for exit status 0.
  std::string failure;
  bool timed_out = false;
  // Standard output and error together.
  std::string output;
};

// We were told to stop while a child ran. The child is gone.
class Interrupted : public std::runtime_error {
 public:
  explicit Interrupted(int signal) : std::runtime_error("interrupted"), signal_(signal) {}

  [[nodiscard]] int signal() const { return signal_; }

 private:
  int signal_;
};

// Runs a command from the PATH, and kills it at the limit. Its output passes through `log`.
[[nodiscard]] ToolEnd run_tool(const Words& command, const EnvironmentChanges& changes,
                               std::chrono::nanoseconds limit, const std::filesystem::path& log);

}  // namespace nccltap
