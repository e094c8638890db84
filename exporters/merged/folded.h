#pragma once

#include <cstddef>

#include "exporters/merged/selection.h"
#include "exporters/output_file.h"
#include "inputs/input.h"

namespace nccltap {

// Flame-graph input, weighted by GPU time. Throws InputError if no selected call was timed.
void write_folded(const Input& input, std::size_t run, const Selection& selection,
                  OutputFile& file);

}  // namespace nccltap
