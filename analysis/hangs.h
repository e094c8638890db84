#pragma once

#include <cstdint>

#include "analysis/result.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// The result's mismatches must be there already, since they explain some hangs.
void add_hangs(const Study& study, std::int64_t stall_ns, Result& result);

}  // namespace nccltap::analysis
