#pragma once

#include <span>
#include <vector>

#include "analysis/finding.h"
#include "analysis/health/record.h"
#include "analysis/health/scope.h"

namespace nccltap::analysis::health {

// The evidence that fits a finding, each piece with its culprit, the weightiest first. `totals` is
// all that the run showed.
[[nodiscard]] std::vector<HealthEvidence> evidence_for(const Layout& layout, const Record& record,
                                                       std::span<const HealthEvidence> totals,
                                                       const Finding& finding, const Scope& scope);

}  // namespace nccltap::analysis::health
