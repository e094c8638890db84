#pragma once

#include "analysis/finding.h"
#include "report/json_document.h"
#include "report/report.h"

namespace nccltap::report {

[[nodiscard]] Json comm_json(std::optional<CommId> id);

// The report supplies the frames of its stacks.
[[nodiscard]] Json finding_json(const analysis::Finding& finding, const Report& report);

// `finding` is the one that it has joined, or null.
[[nodiscard]] Json health_json(const analysis::HealthEvidence& evidence,
                               const analysis::Finding* finding);

}  // namespace nccltap::report
