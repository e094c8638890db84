#include "analysis/delay/slowdown.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "analysis/delay/thresholds.h"
#include "analysis/delay/usage.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis {
namespace {

using Into = SlowdownEvidence::Into;

// All ranks' work drifts by several percent as machines warm up and data changes.
constexpr double kLeastCommonShare = 0.1;

// What a step gained in one place, and whose that is.
struct Growth {
  Into into = Into::unknown;
  double gained = 0;
  Cause cause = Cause::unknown;
  std::vector<int> ranks;
  int group = kNobody;
};

Growth growth_of_transfers(const Layout& layout, const Usage& before, const Usage& after) {
  const auto gain_of = [&](std::size_t group) {
    return after.by_group[group].transfer - before.by_group[group].transfer;
  };
  const std::size_t worst = index_of_greatest(layout.groups.size(), gain_of);
  return {Into::transfers, gain_of(worst), Cause::slow_transfer,
          layout.globals_of(layout.groups[worst]), static_cast<int>(worst)};
}

// A rank with peers must have passed the test of chance. One without is held against its own past.
Growth growth_of_a_rank(const Model& model, std::span<const double> gains, double common,
                        const Result& result) {
  const std::size_t worst = std::ranges::max_element(gains) - gains.begin();
  Growth growth{.into = Into::ranks_work, .ranks = {result.ranks[worst].rank}};
  const int stage = model.stages.stage_of(static_cast<int>(worst));
  growth.gained = model.stages.ranks_in(stage).size() == 1 ? gains[worst] - common : 0;
  for (const Finding& finding : result.findings) {
    if (finding.kind == FindingKind::straggler &&
        std::ranges::count(finding.ranks, growth.ranks.front()) > 0) {
      return {Into::ranks_work, gains[worst] - common, finding.cause, finding.ranks};
    }
  }
  return growth;
}

}  // namespace

void add_slowdown(const Model& model, Result& result) {
  const std::optional<Period>& slow = model.sample.slow_period;
  if (!slow || !model.sample.stays_slow) {
    return;
  }
  const Usage before(model, {.until = slow->from});
  const Usage after(model, *slow);
  if (before.step == 0 || after.step == 0) {
    return;
  }
  std::vector<double> gains;
  std::ranges::transform(after.work, before.work, std::back_inserter(gains), std::minus{});
  const double common = quantile_of(gains, 0.25);
  const bool is_split = after.unsplit < kLeastShare * after.step;
  Growth growth =
      std::ranges::max({Growth{.into = Into::everyones_work, .gained = common},
                        growth_of_a_rank(model, gains, common, result),
                        is_split ? growth_of_transfers(model.job.layout, before, after) : Growth{}},
                       {}, &Growth::gained);
  const double lost = after.step - before.step;
  // A pipeline passes a stage's delay on to its bubble, which can double it.
  if (growth.gained < kMostOfIt * kMostOfIt * lost) {
    growth = {};
  }
  if (lost < (growth.ranks.empty() ? kLeastCommonShare : kLeastShare) * after.step) {
    return;
  }
  SlowdownEvidence evidence{
      .into = growth.into,
      .step = std::ranges::lower_bound(model.sample.steps, slow->from, {}, &JobStep::begin)->number,
      .since_start_ns = slow->from,
      .before_ns = before.step,
      .after_ns = after.step};
  Finding finding{.kind = FindingKind::slowdown,
                  .cause = growth.cause,
                  .ranks = growth.ranks,
                  .time_ns = model.job.clocks.unix_ns(slow->from),
                  .cost = Cost{lost, lost / after.step},
                  .measures = {{"step", static_cast<double>(evidence.step)},
                               {"before_ns", before.step},
                               {"after_ns", after.step}}};
  if (growth.group != kNobody) {
    evidence.comm = mention_of(model.job.layout, model.job.layout.groups[growth.group]);
    finding.comm = evidence.comm->id;
  }
  finding.evidence = std::move(evidence);
  result.findings.push_back(std::move(finding));
}

}  // namespace nccltap::analysis
