#pragma once

#include <cstddef>

#include "analysis/result.h"
#include "analysis/run/scanned_job.h"
#include "analysis/run/stages.h"

namespace nccltap::analysis {

// Says what the run's files leave open. The findings and tables must be filled. Returns how many
// ranks could be measured against peers.
[[nodiscard]] std::size_t add_notes(const ScannedJob& job, const Stages& stages, Result& result);

}  // namespace nccltap::analysis
