#pragma once

#include <vector>

#include "importers/kineto/trace.h"

namespace nccltap::importers {

// The transfers from one rank to another in one group.
struct TracedChannel {
  struct End {
    const KinetoTrace* trace = nullptr;
    std::vector<TracedKernel*> kernels;
  };
  End sender;
  End receiver;
};

// Numbers both ends alike if they hold the same transfers, as steps, matched collectives or times
// show. Otherwise one profile may have begun a transfer later, and none is numbered.
void pair_transfers(const TracedChannel& channel);

}  // namespace nccltap::importers
