#pragma once

#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// Tells the parties of hangs and mismatches where in the program they were, and gives the result
// the run's stacks. It reads their rows again, but only those of processes with ranges or stacks.
void add_whereabouts(ScannedJob& job, Result& result);

}  // namespace nccltap::analysis
