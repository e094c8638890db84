#pragma once

#include <span>

#include "importers/flight_recorder/dump.h"

namespace nccltap::importers {

// A dump says neither when nor why it was taken, and an entry that timed out looks like one in
// flight. So this asks whether one job's matched dumps hold a wait that the other calls in them
// cannot end: for a rank that is idle or left no dump, in a cycle, or in a mismatch.
[[nodiscard]] bool shows_final_state(std::span<const FlightDump> dumps, int world_size);

}  // namespace nccltap::importers
