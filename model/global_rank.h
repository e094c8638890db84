#pragma once

#include <optional>

#include "model/process.h"

namespace nccltap {

// What the launcher's variables say.
struct LauncherRank {
  std::optional<int> rank;
  std::optional<int> world_size;
};

// Sets the process's rank and world size, and each communicator's global rank. The launcher is
// believed unless the communicators show that it counts something other than ranks; then a GPU's
// rank is its rank in its largest communicator.
void assign_global_ranks(const LauncherRank& launcher, Process& process);

}  // namespace nccltap
