#pragma once

#include <optional>
#include <string>

#include "cli/doctor/check.h"
#include "cli/doctor/prober.h"

// The tools and settings in this environment that would get in the library's way.
namespace nccltap::doctor {

// Returns the profiler plugin that NCCL would load in our place, if any.
[[nodiscard]] std::optional<std::string> check_plugin_slot(Prober& prober, Checks& checks);

void check_conflicts(Checks& checks);
void check_conflicts_on_amd(Checks& checks);

// Whether a job would record timed events under CUDA_DEVICE_MAX_CONNECTIONS=1.
[[nodiscard]] bool times_events_on_one_queue();

}  // namespace nccltap::doctor
