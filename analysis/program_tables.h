#pragma once

#include "analysis/result.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// What the job said of itself: its ranges, memory and call sites. Needs the result's operations.
void add_program_tables(const Study& study, Result& result);

}  // namespace nccltap::analysis
