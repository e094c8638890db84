#pragma once

#include <vector>

#include "inputs/sources.h"

namespace nccltap {

// A process may come as a journal, a CSV, a tail CSV and part of a merged CSV. Keeps the one that
// reaches the latest time; among equals the one that lacks the fewest calls, and then the first.
void drop_duplicates(std::vector<Source>& sources);

}  // namespace nccltap
