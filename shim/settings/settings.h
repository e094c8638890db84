#pragma once

#include <string>
#include <vector>

#include "collectors/config.h"

namespace nccltap::shim {

struct Settings {
  Config config;
  LogLevel log_level = LogLevel::warn;
  // One for each bad value or unknown name, which was then left at its default.
  std::vector<std::string> complaints;
};

// From the NCCL_TAP_* variables. The folder is absolute, since the job may change its own.
[[nodiscard]] Settings read_settings();

}  // namespace nccltap::shim
