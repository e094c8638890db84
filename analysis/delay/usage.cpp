#include "analysis/delay/usage.h"

#include <algorithm>
#include <cstddef>

#include "analysis/delay/thresholds.h"

namespace nccltap::analysis::delay {

Usage::Usage(const Model& model, Period period, bool usual_steps_only)
    : by_group(model.job.layout.groups.size()) {
  const auto counts = [&](const JobStep& kept) {
    return period.holds(kept.middle()) && !kept.follows_start_up &&
           (kept.is_usual || !usual_steps_only);
  };
  double steps = 0;
  for (const JobStep& kept : model.sample.steps) {
    steps += counts(kept) ? kept.weight : 0;
    step += counts(kept) ? kept.weight * kept.length() : 0;
  }
  steps = std::max(steps, 1.0);
  step /= steps;
  const auto takes_part = [](const Timeline& timeline) { return !timeline.launches.empty(); };
  const auto ranks = static_cast<double>(std::ranges::count_if(model.timelines(), takes_part));
  for (const Timeline& timeline : model.timelines()) {
    double& own = work.emplace_back(step);
    const JobStep* within = nullptr;
    for (const Launch& launch : timeline.launches) {
      const double middle = launch.end - (launch.exposed / 2);
      if (within == nullptr || middle > within->end || middle <= within->begin) {
        within = model.sample.step_at(middle);
      }
      if (within == nullptr || !counts(*within)) {
        continue;
      }
      const double exposed = launch.exposed * within->weight / steps;
      const double transfer =
          std::clamp(launch.end - launch.met, 0.0, double{launch.exposed}) * within->weight / steps;
      const auto members =
          static_cast<double>(model.job.layout.groups[launch.group].endpoints.size());
      own -= exposed;
      overall.wait += (exposed - transfer) / ranks;
      overall.transfer += transfer / ranks;
      by_group[launch.group].wait += (exposed - transfer) / members;
      by_group[launch.group].transfer += transfer / members;
      by_group[launch.group].hidden_too +=
          (launch.end - launch.met) * within->weight / steps / members;
      unresolved +=
          launch.is_too_short ? 2 * launch.uncertainty * within->weight / steps / ranks : 0;
      unsplit += launch.is_opaque || !launch.is_matched ? exposed / ranks : 0;
    }
  }
}

bool Usage::is_coarse() const {
  return unresolved >= kLeastShare * step;
}

}  // namespace nccltap::analysis::delay
