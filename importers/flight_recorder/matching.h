#pragma once

#include <span>

#include "importers/flight_recorder/dump.h"

namespace nccltap::importers {

// Gives the entries of one job's dumps numbers that agree across ranks, and reconciles dumps that
// were taken at different moments.
void match_dumps(std::span<FlightDump> dumps);

}  // namespace nccltap::importers
