#pragma once

#include <string>

#include "analysis/layout.h"
#include "analysis/result.h"

// Tells what only the facts of Flight Recorder dumps show.
namespace nccltap::analysis {

// A mismatch for each communicator with such an all-to-all, unless it has an earlier one.
void add_unmatched_splits(const Layout& layout, Result& result);

// Whether these are dumps that a running job could have given.
[[nodiscard]] bool may_have_gone_on(const Layout& layout);

// What the dumps' lack of a time means for the verdict, if anything.
[[nodiscard]] std::string assumed_end_text(const Layout& layout, const Result& result);

}  // namespace nccltap::analysis
