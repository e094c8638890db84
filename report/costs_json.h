#pragma once

#include <optional>

#include "analysis/diff.h"
#include "analysis/result.h"
#include "report/json_document.h"
#include "report/report.h"

namespace nccltap::report {

// Null where there is none.
[[nodiscard]] Json budget_series_json(const analysis::Budget& budget);
[[nodiscard]] Json budget_json(const Report& report);
[[nodiscard]] Json budget_json(const std::optional<analysis::CommunicatorBudget>& budget);
[[nodiscard]] Json cost_ns_json(const std::optional<analysis::Cost>& cost);
[[nodiscard]] Json cost_share_json(const std::optional<analysis::Cost>& cost);
[[nodiscard]] Json cost_bound_json(const analysis::Finding& finding);

[[nodiscard]] Json losses_json(const Report& report);
[[nodiscard]] Json kept_finding_json(const analysis::KeptFinding& kept);

}  // namespace nccltap::report
