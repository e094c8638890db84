#pragma once

#include <cstdint>
#include <map>

#include "importers/flight_recorder/dump.h"

// What a dump does not say outright about its rank and its groups.
namespace nccltap::importers {

[[nodiscard]] bool is_default_group(const TorchGroup& group);

// Gives each group its part of pg_status, which is keyed by numbers that only entries link to
// names.
void place_progress(std::map<std::int64_t, GroupProgress> by_local_id, FlightDump& dump);

// Sets the rank and the world size. `positions` holds the rank's place in those groups in which
// it sent or received. Throws InputError if neither the content nor the file's name tells.
void find_own_rank(const std::map<std::uint32_t, int>& positions, FlightDump& dump);

}  // namespace nccltap::importers
