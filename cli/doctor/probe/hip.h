#pragma once

#include <vector>

#include "cli/doctor/probe/gpu.h"
#include "cli/doctor/probe/shared_object.h"

// The HIP that an RCCL has loaded. Every failure throws.
namespace nccltap::probe {

[[nodiscard]] bool uses_hip(const SharedObject& nccl);
// Starts no GPU. 60443483 is 6.4.
[[nodiscard]] int hip_version(const SharedObject& rccl);
[[nodiscard]] std::vector<GpuDescription> describe_amd_gpus(const SharedObject& rccl);

}  // namespace nccltap::probe
