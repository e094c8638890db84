#pragma once

#include <optional>
#include <string>

#include "cli/doctor/check.h"
#include "cli/doctor/prober.h"

namespace nccltap::doctor {

struct Nccl {
  std::string path;
  // 22809 is 2.28.9.
  int version = 0;
  // `option`, `vllm`, `sglang`, `pytorch`, `loader` or `rccl`.
  std::string source;
  bool is_rccl = false;

  [[nodiscard]] std::string version_text() const;
};

// Adds a check for each way in which a job may come by an NCCL, and returns the one to measure
// with. If the user has named one, it is that or none. Without an NVIDIA GPU, an RCCL comes first.
[[nodiscard]] std::optional<Nccl> find_nccl(Prober& prober, const std::string& named,
                                            bool has_nvidia_gpu, Checks& checks);

}  // namespace nccltap::doctor
