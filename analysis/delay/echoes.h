#pragma once

#include <vector>

#include "analysis/delay/delay_log.h"
#include "analysis/delay/suspects.h"
#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

// Suspects that may only have been held up by another.
namespace nccltap::analysis {

[[nodiscard]] inline double share_of(const Suspect& suspect) {
  return suspect.delay / suspect.period;
}

// The suspects come worst first. Where it cannot tell which is the echo, it drops both with a note.
void drop_echoes(const ScannedJob& job, const Stages& stages, const DelayLog& delays,
                 std::vector<Suspect>& suspects, Result& result);

}  // namespace nccltap::analysis
