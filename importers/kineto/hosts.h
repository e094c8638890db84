#pragma once

#include <span>

#include "importers/kineto/trace.h"

namespace nccltap::importers {

// Most traces name no host, and each then counts as having a clock of its own, which a short
// profile cannot align to better than tens of microseconds. This gives a placeholder name to ranks
// that number their GPUs as one host's do, and whose matched kernels show one clock.
void name_shared_hosts(std::span<KinetoTrace> traces);

}  // namespace nccltap::importers
