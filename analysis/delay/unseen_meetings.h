#pragma once

#include "analysis/delay/timelines.h"
#include "analysis/run/stages.h"

namespace nccltap::analysis::delay {

// Where most ranks of a stage, or of the job, go on at one moment after very different gaps, step
// after step, they have met in an operation that has no rows. Takes that waiting out of the gaps.
void add_unseen_meetings(const Stages& stages, KeptRun& run);

}  // namespace nccltap::analysis::delay
