#include "analysis/delay/stragglers.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/delay/mending.h"
#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis::delay {
namespace {

// Each takes a replay. This many fill two hosts, or the findings twice.
constexpr std::size_t kMostReplayed = 2 * kMostFindings;

struct Straggler {
  const Suspect* suspect = nullptr;
  Mending mending;
  Cost cost;
};

Cost cost_of(std::span<const Straggler> stragglers, const Repairs& mended) {
  std::vector<const Repair*> repairs;
  for (const Straggler& straggler : stragglers) {
    repairs.push_back(&straggler.mending.repair);
  }
  return mended.wins_of(repairs).mean(stragglers.front().suspect->period);
}

// Slow ranks of one host are one fault, if they are slow in the same way at the same times.
bool is_one_fault(const Model& model, const Straggler& one, const Straggler& other) {
  // Noise moves a spell's ends by a few steps.
  constexpr double kStepsApart = 5;
  const auto is_near = [&](double time, double other_time) {
    return time == other_time ||
           std::abs(time - other_time) <= kStepsApart * one.suspect->step_length;
  };
  const auto kind_of = [&](const Straggler& straggler) {
    return std::tuple(model.job.layout.ranks[straggler.suspect->rank].host, straggler.mending.cause,
                      straggler.suspect->pattern.value_or(Pattern{}).every);
  };
  return kind_of(one) == kind_of(other) &&
         is_near(one.suspect->period.from, other.suspect->period.from) &&
         is_near(one.suspect->period.until, other.suspect->period.until);
}

// A launch that is queued hides the work before it. Where joins are unsure, all that may
// have happened are taken to have, which hides the work of those that wait.
Bound bound_of(const Model& model, const Straggler& straggler) {
  using enum Bound;
  if (!model.is_inferred) {
    return none;
  }
  const std::vector<RankStep>& steps = model.timelines()[straggler.suspect->rank].steps;
  const auto overlaps = [](const RankStep& step) {
    return step.doubt > kLeastShare * step.length();
  };
  if (std::ranges::any_of(steps, &RankStep::has_unsure_joins)) {
    return upper;
  }
  const bool is_hidden = straggler.mending.cause != Cause::cpu_late &&
                         2 * std::ranges::count_if(steps, overlaps) > std::ssize(steps);
  return is_hidden ? lower : none;
}

// They are one fault, the worst first.
Finding describe_stragglers(const Model& model, std::span<const Straggler> stragglers, Cost cost,
                            const Result& result) {
  const Layout& layout = model.job.layout;
  const Straggler& worst = stragglers.front();
  const ProcessGroup& group = layout.groups[worst.mending.delayed->group];
  Finding finding{
      .kind = FindingKind::straggler, .cause = worst.mending.cause, .comm = group.id, .cost = cost};
  double caused = 0;
  for (const auto& [suspect, mending, own_cost] : stragglers) {
    const RankSummary& rank = result.ranks[suspect->rank];
    finding.ranks.push_back(rank.rank);
    caused += static_cast<double>(rank.caused_wait_ns.value_or(0));
    const Lateness lateness{mention_of(layout, layout.groups[mending.delayed->group]),
                            own_cost.share};
    finding.parties.push_back({.role = Role::late, .ranks = {rank.rank}, .detail = lateness});
  }
  sort_unique(finding.ranks);
  StragglerEvidence evidence{.lateness = {mention_of(layout, group), cost.share},
                             .delay_ns = cost.ns,
                             .period_ns = cost.ns / cost.share,
                             .bound = bound_of(model, worst),
                             .period_is_step = result.steps.has_value(),
                             .every = worst.suspect->pattern.value_or(Pattern{}).every,
                             .each_ns = cost.ns / worst.suspect->share_held};
  if (const Period period = worst.suspect->period;
      period.from != kUnseen || period.until != -kUnseen) {
    evidence.from_and_until_ns = {std::max(period.from, 0.0),
                                  std::min(period.until, model.job.clocks.duration_ns())};
    finding.time_ns = model.job.clocks.unix_ns(evidence.from_and_until_ns->first);
  }
  finding.measures = {{"delay_ns", cost.ns},
                      {"period_ns", evidence.period_ns},
                      {"delay_share", cost.share},
                      {"periods", static_cast<double>(worst.suspect->steps)},
                      {"every_steps", static_cast<double>(evidence.every)},
                      {"caused_wait_ns", caused}};
  finding.evidence = std::move(evidence);
  return finding;
}

std::vector<Straggler> mend_chronic(const Model& model, const Suspects& suspects, Repairs& mended) {
  std::vector<Straggler> all;
  for (const Suspect& suspect : suspects.named) {
    const bool has_peers = model.stages.ranks_in(model.stages.stage_of(suspect.rank)).size() > 1;
    if (const std::optional<Pattern>& pattern = suspect.pattern) {
      const auto is_chosen = [&](const RankStep& step) {
        // Without peers only its slow steps can be told from its usual work.
        return pattern->holds(step) && (has_peers || step.excess >= kMostOfIt * pattern->level) &&
               (suspect.has_habit || std::ranges::count(suspect.pauses, &step) == 0);
      };
      all.push_back({&suspect, mend(model, suspects, suspect.rank, is_chosen)});
      mended.add(all.back().mending.repair);
    }
  }
  return all;
}

}  // namespace

void add_stragglers(const Model& model, const Suspects& suspects, Repairs& mended, Result& result) {
  std::vector<Straggler> all = mend_chronic(model, suspects, mended);
  std::vector<std::vector<Straggler>> faults;
  std::vector<int> left_out;
  Cost least;
  for (std::size_t index = 0; index < all.size(); ++index) {
    Straggler& straggler = all[index];
    const Suspect& suspect = *straggler.suspect;
    const double excess_share = suspect.excess / suspect.step_length;
    // The rest cost as much for their excess as the last that was replayed.
    if (index < kMostReplayed) {
      straggler.cost = cost_of({&straggler, 1}, mended);
      least = {straggler.cost.ns / suspect.excess, straggler.cost.share / excess_share};
    } else {
      straggler.cost = {least.ns * suspect.excess, least.share * excess_share};
    }
    if (straggler.cost.ns < suspect.least_cost || straggler.mending.delayed == nullptr) {
      continue;
    }
    const auto same = std::ranges::find_if(faults, [&](const std::vector<Straggler>& fault) {
      return is_one_fault(model, fault.front(), straggler);
    });
    if (same != faults.end()) {
      same->push_back(straggler);
    } else if (faults.size() < kMostFindings) {
      faults.push_back({straggler});
    } else {
      left_out.push_back(suspect.rank);
    }
  }
  for (const std::vector<Straggler>& fault : faults) {
    const Cost cost = fault.size() == 1 ? fault.front().cost : cost_of(fault, mended);
    result.findings.push_back(
        describe_stragglers(model, fault, cost.share > 0 ? cost : fault.front().cost, result));
  }
  if (!left_out.empty()) {
    result.notes.push_back(
        {.topic = NoteTopic::more_stragglers, .ranks = globals_of(model.job.layout, left_out)});
  }
}

}  // namespace nccltap::analysis::delay
