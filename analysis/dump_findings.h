#pragma once

#include "analysis/layout.h"
#include "analysis/result.h"

// Tells what only the facts of Flight Recorder dumps show.
namespace nccltap::analysis {

// A mismatch for each communicator with such an all-to-all, unless it has an earlier one.
void add_unmatched_splits(const Layout& layout, Result& result);

// Adds to the verdict what the dumps' lack of a time means for it.
void tell_of_assumed_end(const Layout& layout, Result& result);

}  // namespace nccltap::analysis
