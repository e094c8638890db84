#pragma once

#include "analysis/faults/endings.h"
#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis::health {

// Lists what the GPUs and ports showed, and gives each finding the evidence that fits it. It adds
// no finding, and names no rank.
void add_health(const ScannedJob& job, const Endings& endings, Result& result);

}  // namespace nccltap::analysis::health
