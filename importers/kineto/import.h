#pragma once

#include <vector>

#include "importers/import.h"
#include "importers/kineto/trace.h"

namespace nccltap::importers {

// Adds a process for each trace, or an error if its job has no NCCL kernel. They may be of several
// jobs, or of several profiles of one.
void import_traces(std::vector<KinetoTrace> traces, Imported& imported);

}  // namespace nccltap::importers
