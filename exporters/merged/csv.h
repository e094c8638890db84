#pragma once

#include <cstddef>

#include "exporters/merged/selection.h"
#include "exporters/output_file.h"
#include "inputs/input.h"

namespace nccltap {

// All ranks of a run, with times as recorded. Throws InputError if no row is selected.
void write_merged_csv(const Input& input, std::size_t run, const Selection& selection,
                      OutputFile& file);

}  // namespace nccltap
