#pragma once

#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// What the job said of itself: its ranges, memory and call sites. Needs the result's operations.
void add_program_tables(const ScannedJob& job, Result& result);

}  // namespace nccltap::analysis
