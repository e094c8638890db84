#pragma once

#include <string>

#include "analysis/endings.h"
#include "analysis/result.h"
#include "analysis/standstill.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// The result's mismatches must be there already, since they explain some hangs.
void add_hangs(const Study& study, const Endings& endings, const Standstill& standstill,
               Result& result);

}  // namespace nccltap::analysis
