#pragma once

#include <cstddef>

#include "exporters/merged/selection.h"
#include "exporters/output_file.h"
#include "inputs/input.h"

namespace nccltap {

// A call is about four events. Perfetto opens this many in seconds.
inline constexpr std::size_t kDefaultTraceCalls = 100'000;

// All ranks of a run on the aligned clock. Of more than `most_calls` it keeps those around the
// first finding, or else the last, and says so in the trace and on standard error. Throws
// InputError if no row is selected.
void write_merged_trace(const Input& input, std::size_t run, const Selection& selection,
                        std::size_t most_calls, OutputFile& file);

}  // namespace nccltap
