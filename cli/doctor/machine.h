#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/doctor/check.h"
#include "cli/doctor/prober.h"

namespace nccltap::doctor {

struct GpuInfo {
  std::string name;
  std::string capability;
  std::int64_t mebibytes = 0;
};

struct Machine {
  // The newest CUDA that the driver serves, as "12.4". Empty without a driver.
  std::string cuda_version;
  // In its place where the job would use RCCL: that of its HIP.
  std::string hip_version;
  // Those that a job started from here could use.
  std::vector<GpuInfo> gpus;

  // "4 x NVIDIA H100", and more where they differ.
  [[nodiscard]] std::string gpus_text() const;
};

// Adds the checks `driver` and `gpus`.
[[nodiscard]] Machine inspect_machine(Prober& prober, Checks& checks);

// The same, through the HIP that this RCCL loads.
[[nodiscard]] Machine inspect_amd_machine(Prober& prober, const std::string& rccl, Checks& checks);

// Whether the library loads here and records a call. That needs no GPU.
[[nodiscard]] Check check_library(Prober& prober);

}  // namespace nccltap::doctor
