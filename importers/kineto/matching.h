#pragma once

#include <span>

#include "importers/kineto/trace.h"

namespace nccltap::importers {

// Gives every kernel of one job's traces a group, and a seq where the evidence shows which
// kernels of other ranks are the same operation. A group whose members stay unknown is one rank's
// alone.
void match_traces(std::span<KinetoTrace> traces);

}  // namespace nccltap::importers
