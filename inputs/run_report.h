#pragma once

#include <cstddef>

#include "analysis/options.h"
#include "inputs/input.h"
#include "report/report.h"

namespace nccltap {

// The analysis of one run, with what only its surroundings tell: whether the job still runs, how
// the attempt before it ended, and which files could not be used.
[[nodiscard]] report::Report report_on(const Input& input, std::size_t run,
                                       analysis::Options options = {});

}  // namespace nccltap
