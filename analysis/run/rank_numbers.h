#pragma once

#include <span>

#include "model/row.h"

namespace nccltap::analysis {

// Each process takes its rank from its launcher or its own communicators, and so several may take
// the same. If two of a run that were alive together did, this numbers all of them anew.
void settle_rank_numbers(std::span<RowSource* const> sources);

}  // namespace nccltap::analysis
