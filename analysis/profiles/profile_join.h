#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/profiles/kernel_links.h"
#include "analysis/profiles/profile_clock.h"
#include "model/profile.h"
#include "model/row.h"

namespace nccltap::analysis {

// Rows of ours, and their kernels.
struct JoinedLaunch {
  std::vector<std::int64_t> rows;
  // Into Profile::nccl_kernels. Empty where the profile covers the call but has no kernel for it.
  std::vector<std::size_t> kernels;
  Join how = Join::none;
  // When the profile saw the call, on its own clock.
  std::optional<std::int64_t> range_start_ns;
};

struct ProfileJoin {
  RowSource* source = nullptr;
  std::vector<JoinedLaunch> launches;
  // From the profile's times to those of the rows. Nothing if only the order is known.
  std::optional<ProfileClock> clock;
  // Ranges of ours whose rows were found.
  std::int64_t ranges_found = 0;
  std::size_t kernels_joined = 0;
};

// What, before any times are compared, suggests that a profile is of a process.
enum class Likeness : std::uint8_t { none, same_rank, same_pid, same_pid_and_time };

// Nothing if the profile turns out to be of another process.
[[nodiscard]] std::optional<ProfileJoin> join_profile(const Profile& profile, RowSource& source,
                                                      Likeness likeness);

// For rows that were imported from this very profile.
[[nodiscard]] ProfileJoin join_with_itself(const Profile& profile, RowSource& source);

}  // namespace nccltap::analysis
