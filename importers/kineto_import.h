#pragma once

#include <vector>

#include "importers/import.h"
#include "importers/kineto_trace.h"

namespace nccltap::importers {

// A process for each trace. They may be of several jobs, or of several profiles of one.
[[nodiscard]] std::vector<ImportedProcess> import_traces(std::vector<KinetoTrace> traces);

}  // namespace nccltap::importers
