#pragma once

#include <optional>
#include <string>

#include "cli/doctor/check.h"
#include "cli/doctor/machine.h"
#include "cli/doctor/nccl_search.h"
#include "cli/doctor/prober.h"

namespace nccltap::doctor {

// What the measurements have to work with.
struct Site {
  Machine machine;
  std::optional<Nccl> nccl;
  std::optional<std::string> other_plugin;

  [[nodiscard]] bool uses_rccl() const { return nccl && nccl->is_rccl; }
};

// For each mode: MODE.cost, MODE.error, MODE.overlap and MODE.overlap_one_queue. On a machine
// with one GPU, also MODE.peers.
[[nodiscard]] Checks measure_modes(Prober& prober, const Site& site, const Words& modes);

}  // namespace nccltap::doctor
