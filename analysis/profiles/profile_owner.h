#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "analysis/profiles/profile_join.h"
#include "analysis/run/runs.h"
#include "model/profile.h"

// Which process of which run a profile is of.
namespace nccltap::analysis {

// How much the pid, host and time of a profile speak for that run. 0 if nothing does.
[[nodiscard]] int affinity_of(const Profile& profile, const Run& run);

// Tries the likeliest processes first. Nothing if none fits.
[[nodiscard]] std::optional<ProfileJoin> join_with_run(const Profile& profile, const Run& run);

}  // namespace nccltap::analysis
