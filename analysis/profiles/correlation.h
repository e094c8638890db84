#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/annotate.h"
#include "analysis/profiles/exposure.h"
#include "analysis/profiles/profile_join.h"
#include "analysis/run/runs.h"
#include "model/profile.h"

// Profiles' NCCL kernels beside our operations: what `nccltap correlate` finds.
namespace nccltap::analysis {

// One of our rows, or where there is none, what the profile says of the call.
struct CorrelatedCall {
  std::optional<std::int64_t> id;
  std::optional<int> rank;
  std::string op;
  std::optional<CommId> comm;
  std::string comm_name;
  std::optional<std::int64_t> seq;
  std::optional<std::int64_t> replay;
  std::optional<std::int64_t> bytes;
  std::string range;
  std::optional<std::int64_t> gpu_start_ns;
  std::optional<std::int64_t> gpu_dur_ns;
  Annotation annotation;
  // Its part of the launch, by bytes.
  std::int64_t kernel_share_ns = 0;
  std::int64_t exposed_share_ns = 0;
};

// The calls that were launched together, and their kernels. Either may be unknown.
struct CorrelatedLaunch {
  // Into Profile::nccl_kernels, in order of start.
  std::vector<std::size_t> kernels;
  // Never empty.
  std::vector<CorrelatedCall> calls;
  Join how = Join::none;
  Exposure exposure;
  // On the profile's clock: its kernels, or failing those the start of its range.
  std::optional<Period> when;
  // As the report numbers them. For a profile that is not joined with a run, the profile's own.
  std::optional<std::int64_t> step;
};

struct Tally {
  std::int64_t kernels = 0;
  // Of the kernels, by Join.
  std::array<std::int64_t, 5> joined{};
  // Kernels that the profile itself places inside a call: in an NVTX range, or PyTorch's.
  std::int64_t inside_a_call = 0;
  std::int64_t launches_without_kernel = 0;
  Exposure exposure;

  [[nodiscard]] std::int64_t joined_by(Join how) const {
    return joined[static_cast<std::size_t>(how)];
  }
  [[nodiscard]] std::int64_t matched() const { return kernels - joined_by(Join::none); }
  [[nodiscard]] std::int64_t hidden_ns() const {
    return exposure.busy_once_ns - exposure.exposed_once_ns;
  }
  void add(const Profile& profile, const CorrelatedLaunch& launch);
};

struct CorrelatedProfile {
  explicit CorrelatedProfile(Profile read);

  // Its compute kernels are needed only to draw them.
  Profile profile;
  std::vector<Exposure> exposures;
  // Set by the caller where rows were imported from this very profile.
  RowSource* own_rows = nullptr;

  // Null if it is of no process that we have rows of.
  const Process* process = nullptr;
  std::optional<int> rank;
  // From the profile's times to the process's own.
  std::optional<ProfileClock> clock;
  std::int64_t ranges_found = 0;
  // In order of time.
  std::vector<CorrelatedLaunch> launches;
  Tally tally;
};

struct CorrelatedStep {
  std::int64_t step = 0;
  // Over all profiled processes.
  Tally tally;
  int processes = 0;
  // Into Correlation::profiles: where most was exposed, and when the step's first launch was there.
  std::size_t most_exposed = 0;
  std::optional<std::int64_t> start_ns;
};

struct Correlation {
  std::vector<CorrelatedProfile> profiles;
  // Null for profiles alone.
  const Run* run = nullptr;
  Tally tally;
  std::vector<CorrelatedStep> steps;
};

struct CorrelationOptions {
  // The run to join with. Without one, profiles are joined with their own rows.
  const Run* run = nullptr;
  // Those that hold any profile's own rows.
  std::span<const Run> own_runs;
  // Keeps only the launches of these steps. May be empty.
  std::function<bool(std::int64_t step)> wants_step;
  Options analysis;
};

[[nodiscard]] Correlation correlate(std::vector<CorrelatedProfile> profiles,
                                    const CorrelationOptions& options);

// Empty for Join::none.
[[nodiscard]] std::string_view name_of(Join how);

}  // namespace nccltap::analysis
