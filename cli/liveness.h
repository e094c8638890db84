#pragma once

#include <chrono>

#include "cli/sources.h"

namespace nccltap::cli {

// Tells the processes that have died from those that outlive their launcher, or belong to another
// launcher that shares the folder. Make it after their journals were opened.
class Liveness {
 public:
  // For a process on another host it watches the heartbeat: the first such answer takes a while.
  [[nodiscard]] bool may_still_write(const Source& journal) const;

 private:
  std::chrono::steady_clock::time_point opened_ = std::chrono::steady_clock::now();
};

// Whether it ran on this host and has not ended.
[[nodiscard]] bool is_running_here(const Process& process);

}  // namespace nccltap::cli
