#pragma once

#include "analysis/options.h"
#include "analysis/result.h"
#include "analysis/run/runs.h"

namespace nccltap::analysis {

// Rewinds the run's sources and reads them twice. What a source throws comes out of here.
[[nodiscard]] Result analyse(const Run& run, const Options& options = {});

}  // namespace nccltap::analysis
