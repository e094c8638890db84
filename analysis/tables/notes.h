#pragma once

#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// Says what the run's files leave open. The findings and tables must be filled.
void add_notes(const ScannedJob& job, Result& result);

}  // namespace nccltap::analysis
