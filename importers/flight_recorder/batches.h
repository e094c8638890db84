#pragma once

#include <vector>

#include "importers/flight_recorder/dump.h"

namespace nccltap::importers {

// ProcessGroupNCCL records each member of a batch as `scheduled` for ever, then one entry with the
// state of them all. This gives transfers that state, makes batched collectives one entry, as they
// have one number, and numbers the launches.
void fold_batches(FlightDump& dump);

}  // namespace nccltap::importers
