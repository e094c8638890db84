#pragma once

#include <span>

#include "analysis/delay/timelines.h"

namespace nccltap::analysis::delay {

// For inputs that do not say what waited for what: gives each launch a fork, a join and its exposed
// time. The steps must have their places, of which there are so many.
void infer_waits(std::span<Timeline> timelines, int places);

}  // namespace nccltap::analysis::delay
