#pragma once

#include "analysis/faults/endings.h"
#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis::health {

// Gives each finding its action and the hosts to exclude, once it has its evidence.
void add_actions(const ScannedJob& job, const Endings& endings, Result& result);

}  // namespace nccltap::analysis::health
