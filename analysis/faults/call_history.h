#pragma once

#include "analysis/finding.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// What the stacks of the earlier calls on its communicator add to a hang or a mismatch: the
// operation's number as PyTorch counts, and the call at which two sides fell out of step. It reads
// the rows of one rank of each side again.
void add_call_history(ScannedJob& job, Finding& finding);

}  // namespace nccltap::analysis
