#pragma once

#include <span>
#include <string>

#include "inputs/sources.h"

namespace nccltap {

// The journals that lacked files, by how that went.
struct Rescue {
  Paths whole;
  Paths cut;
  Paths failed;
  // Why one of those failed.
  std::string error;
};

// Writes, beside the journals of processes that have died, the files that they did not get to,
// within what is left of each host's bound. `export_setting` is NCCL_TAP_EXPORT, for a journal that
// does not say.
[[nodiscard]] Rescue complete_exit_files(std::span<const Source> journals,
                                         const std::string& export_setting);

}  // namespace nccltap
