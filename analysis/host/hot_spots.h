#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/host/host_profile.h"
#include "analysis/whereabouts.h"

// The lines and ranges that a profile's time is in. What these give has no ranks, and stacks with
// the profiler's numbers.
namespace nccltap::analysis::host {

struct Delay {
  // Of a step. A place must have most of it.
  double ns = 0;
  // The host is then merely held up, wherever it is.
  bool is_on_gpu = false;
  // It comes only at times. Code that runs only at those times then explains it, waits and all.
  bool is_occasional = false;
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
