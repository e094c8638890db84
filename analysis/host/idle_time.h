#pragma once

#include <vector>

#include "analysis/delay/model.h"
#include "analysis/host/host_profile.h"
#include "analysis/whereabouts.h"

namespace nccltap::analysis::host {

// Where the hosts of all those ranks work while their GPUs may have nothing to do, the longest
// first. As in hot_spots.h, the places have no ranks, and stacks with the profiler's numbers.
[[nodiscard]] std::vector<Whereabouts> places_while_idle(const delay::Model& model,
                                                         HostProfiler& profiler,
                                                         const std::vector<int>& ranks,
                                                         double step);

}  // namespace nccltap::analysis::host
