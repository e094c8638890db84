#pragma once

#include <vector>

#include "importers/flight_recorder/dump.h"
#include "importers/import.h"

namespace nccltap::importers {

// A process for each dump. They may be of several jobs.
[[nodiscard]] std::vector<ImportedProcess> import_dumps(std::vector<FlightDump> dumps);

}  // namespace nccltap::importers
