#pragma once

#include "analysis/run/scanned_job.h"
#include "analysis/run/stages.h"

namespace nccltap::analysis {

void label_communicators(ScannedJob& job, const Stages& stages);

}  // namespace nccltap::analysis
