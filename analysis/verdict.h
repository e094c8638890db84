#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "analysis/endings.h"
#include "analysis/result.h"
#include "analysis/standstill.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// Whether the job spent most of its time replaying CUDA graphs that were not recorded. Its rows are
// then of the warm-up, and say nothing of its pace.
[[nodiscard]] bool is_mostly_unseen(const Study& study);

// What was found, and all that limits it. `comparable` ranks could be measured against peers.
[[nodiscard]] std::string verdict_of(const Study& study, const Endings& endings,
                                     const Standstill& standstill, const Result& result,
                                     std::size_t comparable);

}  // namespace nccltap::analysis
