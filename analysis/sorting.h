#pragma once

#include <cstddef>
#include <span>

namespace nccltap::analysis {

// Like std::nth_element, with no branch on the values. Measured times come in random order, and on
// the short lists here a mispredicted branch costs more than all the comparing.
void select_number(std::span<double> values, std::size_t nth);

}  // namespace nccltap::analysis
