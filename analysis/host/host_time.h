#pragma once

#include "analysis/delay/model.h"
#include "analysis/result.h"
#include "analysis/tables/call_sites.h"

namespace nccltap::analysis::host {

// Says where in the program the time of the result's stragglers, incidents and slowdowns goes, and
// where hosts are while their GPUs stand idle. The stacks that it names are added to the pool.
void add_host_time(const delay::Model& model, StackPool& pool, Result& result);

}  // namespace nccltap::analysis::host
