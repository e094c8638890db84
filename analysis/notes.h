#pragma once

#include "analysis/result.h"
#include "analysis/stages.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// Says what the run's files leave open, and then gives the verdict. All else must be filled.
void add_notes_and_verdict(const Study& study, const Stages& stages, Result& result);

}  // namespace nccltap::analysis
