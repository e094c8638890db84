#include "analysis/delay/slowness.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "analysis/delay/budget.h"
#include "analysis/delay/incidents.h"
#include "analysis/delay/losses.h"
#include "analysis/delay/slow_groups.h"
#include "analysis/delay/slowdown.h"
#include "analysis/delay/stragglers.h"
#include "analysis/delay/thresholds.h"
#include "analysis/delay/usage.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis::delay {
namespace {

// In each step, the others waited for the rank with the greatest excess, for as long as its own
// time exceeded theirs.
void add_caused_wait(const Model& model, Result& result) {
  std::map<const JobStep*, std::pair<const Cohort*, const RankStep*>> slowest;
  for (const Cohort& cohort : model.cohorts) {
    const RankStep* const worst = std::ranges::max(cohort.steps, {}, &RankStep::excess);
    auto& [its_cohort, so_far] = slowest[model.sample.step_at(cohort.steps.front()->middle())];
    if (so_far == nullptr || worst->excess > so_far->excess) {
      its_cohort = &cohort;
      so_far = worst;
    }
    for (const RankStep* const step : cohort.steps) {
      result.ranks[step->rank].caused_wait_ns = 0;
    }
  }
  for (const auto& [job_step, worst] : slowest) {
    const auto& [cohort, culprit] = worst;
    double waited = 0;
    for (const RankStep* const step : cohort->steps) {
      waited += std::max(culprit->own - step->own, 0.0);
    }
    std::optional<std::int64_t>& caused = result.ranks[culprit->rank].caused_wait_ns;
    const auto in_other_stages = static_cast<double>(result.ranks.size() - cohort->steps.size());
    waited += in_other_stages * std::max(culprit->excess, 0.0);
    caused = caused.value_or(0) + rounded(culprit->weight * waited);
  }
}

void add_doubts(const Model& model, const Suspects& suspects, Result& result) {
  const Layout& layout = model.job.layout;
  result.conclusion.comparable_ranks =
      layout.ranks.size() - suspects.incomparable.size() - suspects.unproven.size();
  std::vector<int> alone = suspects.incomparable;
  std::erase_if(alone, [&](int rank) { return model.timelines()[rank].launches.empty(); });
  if (!alone.empty()) {
    result.notes.push_back({.topic = NoteTopic::incomparable, .ranks = globals_of(layout, alone)});
  }
  if (!suspects.unproven.empty()) {
    result.conclusion.has_unproven_ranks = true;
    const auto is_compared = [](const RankStep& step) { return step.cohort != kNobody; };
    result.notes.push_back({.topic = NoteTopic::too_few_steps,
                            .ranks = globals_of(layout, suspects.unproven),
                            .count = std::ranges::count_if(
                                model.timelines()[suspects.unproven.front()].steps, is_compared)});
  }
}

}  // namespace

void add_slowness(const Model& model, Result& result) {
  Repairs mended(model);
  result.conclusion.least_cost_share = kLeastShare;
  if (!model.is_usable()) {
    add_slow_groups(model, mended, result);
    if (model.sample.is_too_large) {
      result.notes.push_back(
          {.topic = NoteTopic::steps_too_large, .count = StepSample::kMostLaunches});
    } else if (result.coverage.timed > 0 && result.ranks.size() > 1) {
      result.notes.push_back({.topic = NoteTopic::no_step_replayed});
    }
    return;
  }
  const Suspects suspects = find_suspects(model);
  add_doubts(model, suspects, result);
  add_caused_wait(model, result);
  add_stragglers(model, suspects, mended, result);
  add_slow_groups(model, mended, result);
  add_slowdown(model, suspects, result);
  add_incidents(model, suspects, mended, result);
  if (const Usage usage(model, {}, /*usual_steps_only=*/false);
      result.steps && usage.unsplit < kLeastShare * usage.step) {
    add_budget(model, usage, result);
    add_losses(model, usage, mended, result);
    std::erase_if(result.losses, [&](const Loss& loss) {
      return loss.kind == LossKind::uneven_work && suspects.may_hide_a_straggler;
    });
  }
}

}  // namespace nccltap::analysis::delay
