#pragma once

#include <cstddef>

#include "cli/input.h"
#include "cli/selection.h"
#include "exporters/output_file.h"

namespace nccltap::cli {

// All ranks of a run, with times as recorded. Throws InputError if no row is selected.
void write_merged_csv(const Input& input, std::size_t run, const Selection& selection,
                      OutputFile& file);

}  // namespace nccltap::cli
