#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/host/host_profile.h"
#include "analysis/whereabouts.h"

// The lines and ranges that a profile's time is in. What these give has no ranks, and stacks with
// the profiler's numbers.
namespace nccltap::analysis::host {

// What must explain it: at least `least` more in a step. Where the delay is the GPU's, only code
// that never runs otherwise can, since the host is merely held up by it.
struct Delay {
  double least = 0;
  bool is_on_gpu = false;
};

// The innermost place that explains why a profile is slower than the usual one.
[[nodiscard]] std::optional<Whereabouts> place_of_excess(const HostProfile& slow,
                                                         const HostProfile& usual, Delay delay,
                                                         const Stacks& stacks);

[[nodiscard]] bool is_in_forward_pass(std::span<const Site> frames);

// Where hosts spend `least` or more, other than in waiting and in launching the model's kernels.
// The longest first.
[[nodiscard]] std::vector<Whereabouts> places_of_host_work(const HostProfile& profile, double least,
                                                           const Stacks& stacks);

}  // namespace nccltap::analysis::host
