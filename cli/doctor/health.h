#pragma once

#include "cli/doctor/check.h"
#include "cli/doctor/prober.h"

// Which sources of evidence against a machine can be read here. A missing one is only a note.
namespace nccltap::doctor {

[[nodiscard]] Check check_gpu_health(Prober& prober);
[[nodiscard]] Check check_port_health(Prober& prober);

}  // namespace nccltap::doctor
