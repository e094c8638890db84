#pragma once

#include "analysis/row_times.h"
#include "analysis/scan.h"
#include "model/row.h"

// What a single row adds to the first pass's tallies.
namespace nccltap::analysis {

void note_failure(int seat, const Row& row, RankScan& rank);
void note_setup(const Row& row, SeatScan& seat);
// How far the rank has come, and where the bytes go. The row must have a communicator.
void note_route(const Row& row, SeatScan& seat);
// For the first row of each launch.
void note_times(const Row& row, const GpuSpan& span, RankScan& rank);

// For a launched row that names its step. `current` is the step that the rank is in.
void note_step(std::int64_t step, std::optional<std::int64_t>& current, RankScan& rank);

}  // namespace nccltap::analysis
