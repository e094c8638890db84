#include "analysis/delay/budget.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <map>
#include <span>
#include <vector>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis::delay {
namespace {

constexpr std::size_t kMostInSeries = 256;

// The steps are in order, and there is one at least.
const JobStep* nearest_to(const JobStep& step, const std::vector<const JobStep*>& steps) {
  const auto after = std::ranges::lower_bound(steps, &step);
  const bool is_before = after == steps.end() ||
                         (after != steps.begin() && &step - *std::prev(after) < *after - &step);
  return is_before ? *std::prev(after) : *after;
}

// Of each kept step, as a mean over the ranks. A standstill may reach over several steps.
std::map<const JobStep*, Usage::Exposed> exposed_by_step(const Model& model) {
  const std::vector<JobStep>& steps = model.sample.steps;
  const auto takes_part = [](const Timeline& timeline) { return !timeline.launches.empty(); };
  const auto ranks = static_cast<double>(std::ranges::count_if(model.timelines(), takes_part));
  std::map<const JobStep*, Usage::Exposed> by_step;
  for (const Timeline& timeline : model.timelines()) {
    for (const Launch& launch : timeline.launches) {
      const double stop = launch.end - launch.exposed;
      const double met = std::clamp(launch.met, stop, launch.end);
      for (auto step = std::ranges::upper_bound(steps, stop, {}, &JobStep::end);
           step != steps.end() && step->begin < launch.end; ++step) {
        const auto part = [&](double from, double until) {
          return std::max(std::min(until, step->end) - std::max(from, step->begin), 0.0) / ranks;
        };
        Usage::Exposed& exposed = by_step[&*step];
        exposed.wait += part(stop, met);
        exposed.transfer += part(met, launch.end);
      }
    }
  }
  return by_step;
}

std::vector<BudgetAtStep> budget_series(const Model& model) {
  const std::span<const JobStep> steps = model.sample.steps;
  std::map<const JobStep*, Usage::Exposed> by_step = exposed_by_step(model);
  std::array<std::vector<const JobStep*>, kStrata> kept;
  std::vector<const JobStep*> all_kept;
  for (const JobStep& step : steps) {
    if (step.weight > 0) {
      kept[step.stratum].push_back(&step);
      all_kept.push_back(&step);
    }
  }
  std::vector<BudgetAtStep> series;
  const std::size_t per_item = (steps.size() + kMostInSeries - 1) / kMostInSeries;
  for (std::size_t first = 0; first < steps.size(); first += per_item) {
    const auto some = steps.subspan(first, std::min(per_item, steps.size() - first));
    const auto count = static_cast<double>(some.size());
    BudgetAtStep item{.first = some.front().number, .last = some.back().number};
    double length = 0;
    Usage::Exposed exposed;
    for (const JobStep& step : some) {
      const JobStep* const like =
          nearest_to(step, kept[step.stratum].empty() ? all_kept : kept[step.stratum]);
      const Usage::Exposed its = by_step[like];
      // Where waits are inferred, those of two streams may overlap.
      const double scale = step.length() / std::max(like->length(), its.wait + its.transfer);
      length += step.length();
      exposed.wait += its.wait * scale;
      exposed.transfer += its.transfer * scale;
      item.sampled += like == &step ? 1 : 0;
    }
    item.step_ns = rounded(length / count);
    item.wait_ns = rounded(exposed.wait / count);
    item.transfer_ns = std::min(rounded(exposed.transfer / count), item.step_ns - item.wait_ns);
    series.push_back(item);
  }
  return series;
}

}  // namespace

void add_budget(const Model& model, const Usage& usage, Result& result) {
  // Where only some ranks mark their steps, the model's are not those of the table.
  const Steps steps = result.steps.value_or(Steps{});
  const double step =
      steps.marked == model.sample.follows_marks ? usage.step : static_cast<double>(steps.mean_ns);
  const auto scaled = [&](double time) { return rounded(std::min(time / usage.step, 1.0) * step); };
  Budget budget{.step_ns = rounded(step),
                .wait_ns = scaled(usage.overall.wait),
                .steps_replayed = std::ranges::count_if(
                    model.sample.steps, [](const JobStep& kept) { return kept.weight > 0; }),
                .is_inferred = model.is_inferred,
                .series = budget_series(model)};
  budget.transfer_ns = std::min(scaled(usage.overall.transfer), budget.step_ns - budget.wait_ns);
  budget.work_ns = budget.step_ns - budget.wait_ns - budget.transfer_ns;
  if (usage.is_coarse()) {
    budget.unresolved_ns = std::min(scaled(usage.unresolved), budget.step_ns - budget.transfer_ns);
  }
  result.budget = budget;
  for (std::size_t group = 0; group < usage.by_group.size(); ++group) {
    result.communicators[group].budget = {scaled(usage.by_group[group].wait),
                                          scaled(usage.by_group[group].transfer)};
  }
}

}  // namespace nccltap::analysis::delay
