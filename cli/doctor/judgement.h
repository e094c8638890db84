#pragma once

#include <string>

#include "cli/doctor/check.h"
#include "cli/doctor/trial.h"

// The limits that measurements are held to. These take trials that met no obstacle, and leave the
// check's name to the caller.
namespace nccltap::doctor {

[[nodiscard]] Check judge_cost(const Plan& plan, const Trial& traced, const Trial& untraced);
[[nodiscard]] Check judge_error(const Plan& plan, const Trial& traced);
[[nodiscard]] Check judge_peers(const Plan& plan, const Trial& traced);
[[nodiscard]] Check judge_overlap(const Plan& plan, const Trial& traced, const Trial& untraced);

// Whether at least half of the compute ran beside the call.
[[nodiscard]] bool shows_overlap(const Trial& trial);

// "the stand-in", or "NCCL on 2 GPUs".
[[nodiscard]] std::string name_of(const Subject& subject);

}  // namespace nccltap::doctor
