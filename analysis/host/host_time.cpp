#include "analysis/host/host_time.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "analysis/delay/thresholds.h"
#include "analysis/host/hot_spots.h"
#include "analysis/host/idle_time.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis::host {
namespace {

using delay::kMostOfIt;

bool is_on_gpu(const Finding& finding) {
  return finding.cause == Cause::gpu_busy;
}

class HostTime {
 public:
  HostTime(const delay::Model& model, StackPool& pool, const Result& result)
      : model_(model), layout_(model.job.layout), pool_(pool), profiler_(model.job) {
    for (const Finding& finding : result.findings) {
      if (finding.kind == FindingKind::straggler) {
        stragglers_.insert(finding.ranks.begin(), finding.ranks.end());
      }
    }
  }

  void explain(Finding& finding, const StragglerEvidence& straggler) {
    const auto [from, until] =
        straggler.from_and_until_ns.value_or(std::pair(Period().from, Period().until));
    const Period period{from, until};
    for (Party& party :
         std::span(finding.parties).first(std::min(finding.parties.size(), kMostRanksRead))) {
      const int rank = layout_.rank_numbered(party.ranks.front());
      const std::vector<int> peers = healthy_ranks_in(model_.stages.stage_of(rank));
      Spell slow = spell_of(rank, [&](const CutStep& step) { return period.holds(step.middle()); });
      std::vector<Spell> usual;
      for (const int peer : some_of(peers)) {
        usual.push_back({peer, slow.periods, slow.steps});
      }
      double times = slow.steps / static_cast<double>(straggler.every);
      if (peers.empty()) {
        const std::vector<Period> long_steps =
            steps_slower_than(rank, kMostOfIt * straggler.each_ns);
        slow = spell_of(rank, leading_up_to(long_steps));
        usual = {spell_of(rank, std::not_fn(leading_up_to(long_steps)))};
        times = static_cast<double>(long_steps.size());
      }
      compare(slow, usual, times, {straggler.each_ns, is_on_gpu(finding), straggler.every > 1},
              party);
    }
  }

  void explain(Finding& finding, IncidentEvidence /*evidence*/) {
    Party& longest = finding.parties.front();
    const auto& holdup = std::get<Holdup>(longest.detail);
    const int rank = layout_.rank_numbered(longest.ranks.front());
    const std::vector<Period> pause{
        {holdup.since_start_ns, holdup.since_start_ns + holdup.length_ns}};
    compare(spell_of(rank, leading_up_to(pause)),
            {spell_of(rank, std::not_fn(leading_up_to(pause)))}, 1,
            {holdup.length_ns, is_on_gpu(finding), /*is_occasional=*/true}, longest);
  }

  void explain(Finding& finding, const SlowdownEvidence& slowdown) {
    using Into = SlowdownEvidence::Into;
    if (!is_any_of(slowdown.into, Into::ranks_work, Into::everyones_work)) {
      return;
    }
    const int rank =
        finding.ranks.empty() ? model_.sample.leader : layout_.rank_numbered(finding.ranks.front());
    const auto is_after = [&](const CutStep& step) {
      return step.middle() > slowdown.since_start_ns;
    };
    const Spell after = spell_of(rank, is_after);
    Party party{.role = Role::late, .ranks = {layout_.ranks[rank].global}};
    compare(after, {spell_of(rank, std::not_fn(is_after))}, after.steps,
            {slowdown.after_ns - slowdown.before_ns, is_on_gpu(finding), /*is_occasional=*/true},
            party);
    if (!party.whereabouts.empty()) {
      finding.parties.push_back(std::move(party));
    }
  }

  template <typename Other>
  void explain(Finding& /*finding*/, const Other& /*evidence*/) {}

  [[nodiscard]] std::vector<Whereabouts> idle_places(const std::vector<int>& ranks, double step) {
    std::vector<Whereabouts> places = places_while_idle(model_, profiler_, ranks, step);
    for (Whereabouts& place : places) {
      keep(place, ranks);
    }
    return places;
  }

  [[nodiscard]] std::vector<int> healthy_ranks_in(int stage) const {
    std::vector<int> ranks = model_.stages.ranks_in(stage);
    std::erase_if(ranks,
                  [this](int rank) { return stragglers_.contains(layout_.ranks[rank].global); });
    return ranks;
  }

 private:
  using StepChoice = std::function<bool(const CutStep&)>;

  // A host is ahead of its GPU, so it may have lost the time in the step before.
  [[nodiscard]] StepChoice leading_up_to(const std::vector<Period>& periods) const {
    return [&periods, lead = model_.sample.usual_length](const CutStep& step) {
      const auto next = std::ranges::upper_bound(periods, step.begin, {}, &Period::until);
      return next != periods.end() && next->from - (kMostOfIt * lead) < step.end;
    };
  }

  [[nodiscard]] std::vector<Period> steps_slower_than(int rank, double excess) const {
    std::vector<Period> periods;
    for (const delay::RankStep& step : model_.timelines()[rank].steps) {
      if (step.weight > 0 && step.excess >= excess) {
        periods.push_back({step.begin, step.end});
      }
    }
    return periods;
  }

  [[nodiscard]] Spell spell_of(int rank, const StepChoice& is_chosen) const {
    Spell spell{.rank = rank};
    for (const delay::JobStep& step : model_.sample.steps) {
      if (is_chosen(step)) {
        spell.periods.push_back({step.begin, step.end});
        ++spell.steps;
      }
    }
    return spell;
  }

  // The slow spell holds the delay so many times.
  void compare(const Spell& slow, const std::vector<Spell>& usual, double times, Delay delay,
               Party& party) {
    if (slow.steps <= 0 || times <= 0) {
      return;
    }
    const double steps_each = slow.steps / times;
    delay.ns /= steps_each;
    const HostProfile of_slow = profiler_.profile_of({&slow, 1});
    const HostProfile of_usual = profiler_.profile_of(usual);
    std::optional<Whereabouts> place =
        place_of_excess(of_slow, of_usual, delay, profiler_.stacks());
    if (place && of_usual.total > 0) {
      place->spent_ns = place->spent_ns.value_or(0) * steps_each;
      keep(*place, {slow.rank});
      party.whereabouts.push_back(std::move(*place));
    }
  }

  void keep(Whereabouts& place, const std::vector<int>& ranks) {
    place.ranks = globals_of(layout_, ranks);
    if (place.stack) {
      const Stacks& all = profiler_.stacks();
      Stacks one{.frames = {{0, all.frames.at(*place.stack)}}};
      for (const Frame& frame : one.frames[0]) {
        if (const auto file = all.files.find(frame.file); file != all.files.end()) {
          one.files.insert(*file);
        }
      }
      place.stack = pool_.add(one).of(0);
    }
  }

  const delay::Model& model_;
  const Layout& layout_;
  StackPool& pool_;
  HostProfiler profiler_;
  // Global ranks.
  std::set<int> stragglers_;
};

}  // namespace

void add_host_time(const delay::Model& model, StackPool& pool, Result& result) {
  HostTime host_time(model, pool, result);
  for (Finding& finding : result.findings) {
    std::visit([&](const auto& evidence) { host_time.explain(finding, evidence); },
               finding.evidence);
  }
  if (!result.budget) {
    return;
  }
  const auto step = static_cast<double>(result.budget->step_ns);
  std::vector<int> all(model.timelines().size());
  std::iota(all.begin(), all.end(), 0);
  result.budget->idle = host_time.idle_places(all, step);
  for (Loss& loss : result.losses) {
    if (loss.kind == LossKind::heavy_stage && loss.is_on_host) {
      loss.idle = host_time.idle_places(host_time.healthy_ranks_in(loss.stage), step);
    }
  }
}

}  // namespace nccltap::analysis::host
