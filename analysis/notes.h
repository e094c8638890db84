#pragma once

#include <cstddef>

#include "analysis/result.h"
#include "analysis/stages.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// Says what the run's files leave open. The findings and tables must be filled. Returns how many
// ranks could be measured against peers.
[[nodiscard]] std::size_t add_notes(const Study& study, const Stages& stages, Result& result);

}  // namespace nccltap::analysis
