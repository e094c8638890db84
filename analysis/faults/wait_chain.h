#pragma once

#include <vector>

#include "analysis/faults/final_state.h"
#include "analysis/result.h"

namespace nccltap::analysis {

// Who waits for whom at the end of the record, in a bounded number of groups. A cycle is opened at
// the global rank `first`, which may be kNobody.
[[nodiscard]] std::vector<WaitingRanks> wait_chain_of(const Layout& layout,
                                                      const FinalState& final_state, int first);

}  // namespace nccltap::analysis
