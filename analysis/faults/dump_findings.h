#pragma once

#include "analysis/result.h"
#include "analysis/run/layout.h"

// Tells what only the facts of Flight Recorder dumps show.
namespace nccltap::analysis {

// A mismatch for each communicator with such an all-to-all, unless it has an earlier one.
void add_unmatched_splits(const Layout& layout, Result& result);

// Whether these are dumps that a running job could have given.
[[nodiscard]] bool may_have_gone_on(const Layout& layout);

// Whether a dump is taken to have been written at PyTorch's time-out.
[[nodiscard]] bool ends_at_timeout(const Layout& layout);

}  // namespace nccltap::analysis
