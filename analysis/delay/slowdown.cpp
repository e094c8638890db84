#include "analysis/delay/slowdown.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

#include "analysis/delay/mending.h"
#include "analysis/delay/thresholds.h"
#include "analysis/delay/usage.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis::delay {
namespace {

using Into = SlowdownEvidence::Into;

// All ranks' work drifts by several percent as machines warm up and data changes.
constexpr double kLeastCommonShare = 0.1;

// One link's mean pace varies by less than this.
constexpr double kLeastGrowth = 1.1;
// What only the steps' lengths show, or only a part, must last this long: any job has slow spells.
constexpr std::size_t kLeastUnseenSteps = 10;

// A part of the job that grew, and what giving it its past pace would win.
struct Growth {
  Into into = Into::unknown;
  Cost cost;
  Cause cause = Cause::unknown;
  std::vector<int> ranks;
  int group = kNobody;
};

// A value for each usual step that is kept.
struct StepValues {
  std::vector<double> begins;
  std::vector<double> values;

  void add(const Model& model, const RankStep& step, double value) {
    if (step.weight > 0 && model.sample.step_at(step.middle())->is_usual) {
      begins.push_back(step.begin);
      values.push_back(value);
    }
  }
};

// A trimmed mean, since checkpoints may fall more often on one side.
double usual_step_in(const Model& model, Period period) {
  std::vector<double> lengths;
  for (const JobStep& step : model.sample.steps) {
    if (step.is_usual && period.holds(step.middle())) {
      lengths.push_back(step.length());
    }
  }
  return trimmed_mean_of(std::move(lengths));
}

// Of the median of its own time.
double gain_of_rank(const Model& model, int rank, double since) {
  std::array<StepValues, 2> sides;
  for (const RankStep& step : model.timelines()[rank].steps) {
    sides[step.begin < since ? 0 : 1].add(model, step, step.own);
  }
  return median_of(sides[1].values) - median_of(sides[0].values);
}

std::vector<StepValues> transfer_times(const Model& model) {
  const Layout& layout = model.job.layout;
  std::vector<StepValues> by_group(layout.groups.size());
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    const Timeline& timeline = model.timelines()[rank];
    for (const RankStep& step : timeline.steps) {
      std::map<int, double> sums;
      for (const Launch& launch : std::span(timeline.launches).subspan(step.first, step.count)) {
        // One member's are as good as all.
        if (layout.endpoints[layout.groups[launch.group].endpoints.front()].rank == rank) {
          sums[launch.group] += launch.end - launch.met;
        }
      }
      for (const auto& [group, sum] : sums) {
        by_group[group].add(model, step, sum);
      }
    }
  }
  return by_group;
}

// Of the groups whose transfers grew the most, since one fault of the network may slow several.
Growth growth_of_transfers(const Model& model, double since, const Usage& before,
                           const Usage& after) {
  const Layout& layout = model.job.layout;
  const auto gain_of = [&](std::size_t group) {
    const double then = before.by_group[group].hidden_too;
    const double now = after.by_group[group].hidden_too;
    return then > 0 && now >= kLeastGrowth * then ? now - then : 0;
  };
  const std::size_t worst = index_of_greatest(layout.groups.size(), gain_of);
  if (gain_of(worst) == 0 || after.unsplit >= kLeastShare * after.step) {
    return {};
  }
  Growth growth{
      .into = Into::transfers, .cause = Cause::slow_transfer, .group = static_cast<int>(worst)};
  Repairs repairs(model);
  for (std::size_t group = 0; group < layout.groups.size(); ++group) {
    if (gain_of(group) >= kMostOfIt * gain_of(worst)) {
      const double factor = before.by_group[group].hidden_too / after.by_group[group].hidden_too;
      repairs.add(scaled_transfers(model, static_cast<int>(group), factor, {.from = since}));
      std::ranges::copy(layout.globals_of(layout.groups[group]), std::back_inserter(growth.ranks));
    }
  }
  sort_unique(growth.ranks);
  growth.cost = repairs.wins().mean({.from = since});
  return growth;
}

// It must have passed the test of chance: against its peers, or with none, against its own past.
Growth growth_of_a_rank(const Model& model, double since, int worst, Cost gained,
                        const Suspects& suspects, const Result& result) {
  for (const Finding& finding : result.findings) {
    if (finding.kind == FindingKind::straggler &&
        std::ranges::count(finding.ranks, result.ranks[worst].rank) > 0) {
      // Of a rank that was slow all along, only what it lost against the others is new.
      const Cost cost = finding.time_ns ? finding.cost.value_or(Cost{}) : gained;
      return {Into::ranks_work, cost, finding.cause, finding.ranks};
    }
  }
  if (!suspects.grown) {
    return {};
  }
  const Suspect& suspect = *suspects.grown;
  const Mending mending = mend(model, suspects, suspect.rank, [&](const RankStep& step) {
    return suspect.period.holds(step.middle());
  });
  Repairs repairs(model);
  repairs.add(mending.repair);
  return {Into::ranks_work,
          repairs.wins().mean({.from = since}),
          mending.cause,
          {result.ranks[suspect.rank].rank}};
}

// The steps' own lengths may show it, or only some part of them.
std::optional<Finding> slowdown_at(const Model& model, double since, bool is_in_steps,
                                   const Suspects& suspects, const Result& result) {
  const Usage before(model, {.until = since}, /*usual_steps_only=*/true);
  const Usage after(model, {.from = since}, /*usual_steps_only=*/true);
  if (before.step == 0 || after.step == 0) {
    return std::nullopt;
  }
  std::vector<double> gains;
  gains.reserve(model.timelines().size());
  for (int rank = 0; rank < std::ssize(model.timelines()); ++rank) {
    gains.push_back(gain_of_rank(model, rank, since));
  }
  const auto worst = static_cast<int>(std::ranges::max_element(gains) - gains.begin());
  const double then = usual_step_in(model, {.until = since});
  const double now = usual_step_in(model, {.from = since});
  const Cost lost{now - then, 1 - (then / now)};
  const double alone = std::min(gains[worst] - quantile_of(gains, kHealthyQuantile), lost.ns);
  Growth growth = std::ranges::max(
      {growth_of_a_rank(model, since, worst, {alone, alone / now}, suspects, result),
       growth_of_transfers(model, since, before, after)},
      {}, [](const Growth& one) { return one.cost.ns; });
  if (is_in_steps && growth.cost.ns < kMostOfIt * lost.ns) {
    const bool is_everyones = median_of(gains) >= kMostOfIt * gains[worst] &&
                              median_of(gains) / before.work[worst] > kLeastShare;
    growth = {.into = is_everyones ? Into::everyones_work : Into::unknown, .cost = lost};
  }
  growth.cost = is_in_steps ? lost : growth.cost;
  if (growth.cost.share < (growth.ranks.empty() ? kLeastCommonShare : kLeastShare)) {
    return std::nullopt;
  }
  const auto first = std::ranges::upper_bound(model.sample.steps, since, {}, &JobStep::middle);
  if (growth.into == Into::unknown &&
      model.sample.steps.end() - first < std::ptrdiff_t{kLeastUnseenSteps}) {
    return std::nullopt;
  }
  SlowdownEvidence evidence{.into = growth.into,
                            .step = first->number,
                            .since_start_ns = since,
                            .before_ns = is_in_steps ? then : now - growth.cost.ns,
                            .after_ns = now};
  Finding finding{.kind = FindingKind::slowdown,
                  .cause = growth.cause,
                  .ranks = growth.ranks,
                  .time_ns = model.job.clocks.unix_ns(since),
                  .cost = growth.cost,
                  .measures = {{"step", static_cast<double>(evidence.step)},
                               {"before_ns", evidence.before_ns},
                               {"after_ns", now}}};
  if (growth.group != kNobody) {
    evidence.comm = mention_of(model.job.layout, model.job.layout.groups[growth.group]);
    finding.comm = evidence.comm->id;
  }
  finding.evidence = std::move(evidence);
  return finding;
}

}  // namespace

// Noise may hide in the whole step what is plain in a part that has no peer to be compared with.
void add_slowdown(const Model& model, const Suspects& suspects, Result& result) {
  std::optional<Finding> finding;
  if (const std::optional<Period>& slow = model.sample.slow_period;
      slow && model.sample.stays_slow) {
    finding = slowdown_at(model, slow->from, /*is_in_steps=*/true, suspects, result);
  }
  // Each try reads the whole job, so only the part that rose the most gets one.
  double since = suspects.grown ? suspects.grown->period.from : kUnseen;
  double most =
      suspects.grown ? suspects.grown->excess : kMostOfIt * kLeastShare * model.sample.usual_length;
  for (const auto& [begins, values] : transfer_times(model)) {
    const Stretch raised = raised_stretch_of(values).value_or(Stretch{});
    if (raised.end == values.size() && raised.end - raised.first >= kLeastUnseenSteps &&
        raised.rise > most) {
      since = begins[raised.first];
      most = raised.rise;
    }
  }
  // A rank that is named for it makes a better finding than one that names none.
  if (since != kUnseen &&
      (!finding || std::get<SlowdownEvidence>(finding->evidence).into == Into::unknown)) {
    const std::optional<Finding> of_part =
        slowdown_at(model, since, /*is_in_steps=*/false, suspects, result);
    finding = of_part ? of_part : finding;
  }
  if (finding) {
    result.findings.push_back(std::move(*finding));
  }
}

}  // namespace nccltap::analysis::delay
