#include "report/costs_json.h"

#include "analysis/numbers/arithmetic.h"
#include "report/sentences/costs.h"
#include "report/whereabouts_json.h"

namespace nccltap::report {
namespace {

Json bound_json(analysis::Bound bound) {
  if (bound == analysis::Bound::none) {
    return {};
  }
  return bound == analysis::Bound::lower ? "lower" : "upper";
}

Json budget_at_step_json(const analysis::BudgetAtStep& item) {
  return {{"first", item.first},
          {"last", item.last},
          {"sampled", item.sampled},
          {"step_ns", item.step_ns},
          {"work_ns", item.step_ns - item.wait_ns - item.transfer_ns},
          {"wait_ns", item.wait_ns},
          {"transfer_ns", item.transfer_ns}};
}

}  // namespace

Json budget_series_json(const analysis::Budget& budget) {
  return list_json(budget.series, budget_at_step_json);
}

Json budget_json(const Report& report) {
  const std::optional<analysis::Budget>& budget = report.result.budget;
  if (!budget) {
    return {};
  }
  return {{"step_ns", budget->step_ns},
          {"work_ns", budget->work_ns},
          {"wait_ns", budget->wait_ns},
          {"transfer_ns", budget->transfer_ns},
          {"unresolved_ns", budget->unresolved_ns},
          {"steps_replayed", budget->steps_replayed},
          {"inferred", budget->is_inferred},
          {"idle", whereabouts_json(budget->idle, report)},
          {"series", budget_series_json(*budget)}};
}

Json budget_json(const std::optional<analysis::CommunicatorBudget>& budget) {
  if (!budget) {
    return {};
  }
  return {{"wait_ns", budget->wait_ns}, {"transfer_ns", budget->transfer_ns}};
}

Json cost_ns_json(const std::optional<analysis::Cost>& cost) {
  return cost ? Json(analysis::rounded(cost->ns)) : Json();
}

Json cost_share_json(const std::optional<analysis::Cost>& cost) {
  return cost ? Json(cost->share) : Json();
}

Json cost_bound_json(const analysis::Finding& finding) {
  const auto* const straggler = std::get_if<analysis::StragglerEvidence>(&finding.evidence);
  return straggler == nullptr ? Json() : bound_json(straggler->bound);
}

Json losses_json(const Report& report) {
  Json losses = Json::array();
  for (const analysis::Loss& loss : report.result.losses) {
    losses.push_back(
        {{"kind", name_of(loss.kind)},
         {"cost_ns", cost_ns_json(loss.cost)},
         {"cost_share", loss.cost.share},
         {"cost_bound", bound_json(loss.bound)},
         {"ranks", loss.ranks},
         {"summary", summary_of(loss)},
         {"advice", advice_of(loss)},
         {"stage", loss.kind == analysis::LossKind::heavy_stage ? Json(loss.stage) : Json()},
         {"comm", loss.comm ? Json(name_of_comm(loss.comm->id)) : Json()},
         {"idle", whereabouts_json(loss.idle, report)}});
  }
  return losses;
}

Json kept_finding_json(const analysis::KeptFinding& kept) {
  const auto side = [](const analysis::Finding& finding) -> Json {
    return {{"cost_ns", cost_ns_json(finding.cost)}, {"cost_share", cost_share_json(finding.cost)}};
  };
  return {{"kind", name_of(kept.after.kind)},
          {"ranks", kept.after.ranks},
          {"before", side(kept.before)},
          {"after", side(kept.after)}};
}

}  // namespace nccltap::report
