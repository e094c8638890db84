#pragma once

#include "analysis/result.h"
#include "report/json_document.h"

// What the page's timeline and its drawing of a hang are made from, with their words.
namespace nccltap::report {

[[nodiscard]] Json step_view_json(const analysis::StepView& view, const analysis::Result& result);
[[nodiscard]] Json waiting_ranks_json(const analysis::WaitingRanks& group,
                                      const analysis::Result& result);

}  // namespace nccltap::report
