#pragma once

#include "analysis/delay/timelines.h"

namespace nccltap::analysis::delay {

// Where all stages go on at one moment after very different gaps, they have met in an operation
// that has no rows. Makes that waiting a part of the launches that follow it.
void add_unseen_meetings(KeptRun& run);

}  // namespace nccltap::analysis::delay
