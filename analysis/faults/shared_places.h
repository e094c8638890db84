#pragma once

#include <vector>

#include "analysis/whereabouts.h"

namespace nccltap::analysis {

// From a place for each rank and moment. Ranks at one line share a place, however they came there.
// Gives them their sites, and orders them as Party::whereabouts has it.
[[nodiscard]] std::vector<Whereabouts> shared_places(std::vector<Whereabouts> places,
                                                     const Stacks& stacks);

}  // namespace nccltap::analysis
