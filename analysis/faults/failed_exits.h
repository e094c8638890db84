#pragma once

#include <optional>

#include "analysis/faults/endings.h"
#include "analysis/finding.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// A launcher may end the other ranks before any of them has come to wait for the one that failed.
// So this goes by exit statuses and signals alone.
[[nodiscard]] std::optional<Finding> find_failed_exit(const ScannedJob& job,
                                                      const Endings& endings);

}  // namespace nccltap::analysis
