#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>

#include "cli/arguments.h"

namespace nccltap::doctor {

using Clock = std::chrono::steady_clock;

// Changes to the inherited environment. No value removes the variable.
using Changes = std::map<std::string, std::optional<std::string>>;

struct ChildEnd {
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
[[nodiscard]] ChildEnd run_child(const cli::Words& command, const Changes& changes,
                                 Clock::duration limit, const std::filesystem::path& log);

}  // namespace nccltap::doctor
