#include "analysis/delay/suspects.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "analysis/delay/pauses.h"
#include "analysis/delay/places.h"
#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis::delay {
namespace {

// The whole step and its places share the false alarms.
constexpr double kTests = 2;

// What the tests of chance showed of one rank.
struct Case {
  Suspect suspect;
  // Its excess over the run: in the pattern of its whole steps, and in those of single places.
  double lost_in_all = 0;
  double lost_at_places = 0;
  // Of the pattern that is chosen.
  double loss_in_pattern = 0;
  bool needs_more_steps = false;

  void add(const ChanceTest& test, std::size_t peer, double& lost_so_far) {
    const std::optional<Pattern> pattern = test.pattern_of(peer);
    if (!pattern) {
      return;
    }
    double lost = 0;
    std::vector<double> in_all;
    for (const auto& [step, ns] : test.peers()[peer]) {
      lost += pattern->holds(*step) ? step->weight * ns : 0;
      if (pattern->holds(*step) && ns >= pattern->level) {
        in_all.push_back(step->excess);
      }
    }
    // A peer's delay may hide its work at some place. Then this rank is quicker as a whole.
    const double in_whole_step = median_of(std::move(in_all));
    if (in_whole_step <= 0) {
      return;
    }
    lost_so_far += lost;
    // A host's delay may move from place to place, and the GPU's work may hide most of it.
    const double sure_loss = std::min(pattern->level, in_whole_step) * pattern->slow_steps;
    if (sure_loss > loss_in_pattern) {
      suspect.pattern = pattern;
      loss_in_pattern = sure_loss;
    }
  }
};

// Tests each rank's whole step and each place, and notes the steps that lost the most on the host.
void test_stage(const Model& model, int stage, std::span<const Series> by_rank, double rival,
                std::span<Case> cases, std::unordered_set<const RankStep*>& on_host) {
  const std::vector<int>& ranks = model.stages.ranks_in(stage);
  const double least = kMostOfIt * kLeastShare * model.sample.usual_length;
  const double tries = kTests * static_cast<double>(cases.size());
  std::vector<Series> peers(ranks.size());
  std::ranges::transform(ranks, peers.begin(), [&](int rank) { return by_rank[rank]; });
  const ChanceTest of_steps(std::move(peers), {least, tries, rival});
  for (std::size_t peer = 0; peer < ranks.size(); ++peer) {
    Case& each = cases[ranks[peer]];
    each.add(of_steps, peer, each.lost_in_all);
    each.needs_more_steps = of_steps.needs_more_steps(peer);
  }
  std::map<int, std::vector<Series>> places = excesses_by_place(model, stage, least);
  std::unordered_map<const RankStep*, double> worst;
  for (auto& [key, gaps] : places) {
    const ChanceTest test(std::move(gaps), {least, tries * static_cast<double>(places.size())});
    for (std::size_t peer = 0; peer < ranks.size(); ++peer) {
      Case& each = cases[ranks[peer]];
      each.add(test, peer, each.lost_at_places);
      for (const auto& [step, ns] : test.peers()[peer]) {
        if (ns >= least && ns > worst[step]) {
          worst[step] = ns;
          on_host.erase(step);
          if (static_cast<Point>(key % kPoints) <= Point::returned) {
            on_host.insert(step);
          }
        }
      }
    }
  }
}

std::vector<Case> test_all(const Model& model, std::span<const Series> by_rank) {
  std::vector<Case> cases;
  std::vector<double> greatest(model.stages.count());
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    cases.push_back({.suspect = {.rank = rank}});
    double& most = greatest[model.stages.stage_of(rank)];
    std::ranges::for_each(by_rank[rank], [&](Excess excess) { most = std::max(most, excess.ns); });
  }
  std::unordered_set<const RankStep*> on_host;
  for (int stage = 0; stage < model.stages.count(); ++stage) {
    const double own = std::exchange(greatest[stage], 0);
    test_stage(model, stage, by_rank, std::ranges::max(greatest), cases, on_host);
    greatest[stage] = own;
  }
  for (const RankStep* const pause : find_pauses(model, by_rank, on_host)) {
    cases[pause->rank].suspect.pauses.push_back(pause);
  }
  return cases;
}

struct MeanStep {
  double time = 0;
  double steps = 0;

  [[nodiscard]] double length() const { return steps > 0 ? time / steps : 0; }
};

// Finds when the rank was slow and by how much, and forgets a pattern that is not worth telling.
void measure(const Model& model, const Series& excesses, Case& each) {
  Suspect& suspect = each.suspect;
  const Pattern pattern = suspect.pattern.value_or(Pattern{});
  MeanStep inside;
  MeanStep outside;
  double held = 0;
  std::vector<double> slow;
  for (const auto& [step, ns] : excesses) {
    suspect.period.from = step->ordinal == pattern.first ? step->begin : suspect.period.from;
    suspect.period.until = step->ordinal == pattern.last ? step->end : suspect.period.until;
    suspect.steps += pattern.spans(*step) ? 1 : 0;
    MeanStep& mean = pattern.spans(*step) ? inside : outside;
    mean = {mean.time + (step->weight * step->length()), mean.steps + step->weight};
    held += pattern.holds(*step) ? step->weight : 0;
    // The level may be that of one place.
    if (pattern.holds(*step) && ns >= kMostOfIt * pattern.level) {
      slow.push_back(ns);
    }
  }
  suspect.excess = std::max(each.lost_in_all, each.lost_at_places) / inside.steps;
  suspect.step_length = inside.length();
  suspect.share_held = held / inside.steps;
  // Pauses that lengthen the mean step do not make a rank any less slow.
  suspect.least_cost = kLeastShare * std::min(suspect.step_length, model.sample.usual_length);
  // A spell that is over matters only if the job was slower in it, and a few pauses are an
  // incident.
  const bool is_past =
      pattern.ends() && (inside.length() - outside.length() < kMostOfIt * suspect.excess ||
                         (pattern.every > 1 && slow.size() <= suspect.pauses.size()));
  // Mending a rank cannot win much more than it loses.
  if (is_past || suspect.excess < kMostOfIt * suspect.least_cost) {
    suspect.pattern.reset();
  }
  suspect.has_habit = suspect.pattern && !suspect.pauses.empty() &&
                      (suspect.pauses.size() > kFewPauses ||
                       suspect.pauses.front()->excess < kPauseOverRivals * median_of(slow));
}

// Without peers, a rank that became slow may be like all the others. That is a slowdown's to say.
void add_incomparable(Suspect& suspect, Suspects& suspects) {
  suspects.incomparable.push_back(suspect.rank);
  const Pattern pattern = suspect.pattern.value_or(Pattern{});
  if (pattern.every > 1 || !pattern.is_part()) {
    return;
  }
  if (!pattern.ends() && (!suspects.grown || suspect.excess > suspects.grown->excess)) {
    suspects.grown = suspect;
  }
  suspect.pattern.reset();
}

}  // namespace

Suspects find_suspects(const Model& model) {
  std::vector<Series> by_rank;
  for (const Timeline& timeline : model.timelines()) {
    Series& series = by_rank.emplace_back();
    for (const RankStep& step : timeline.steps) {
      if (step.weight > 0) {
        series.push_back({&step, step.excess});
      }
    }
  }
  Suspects suspects;
  for (Case& each : test_all(model, by_rank)) {
    Suspect& suspect = each.suspect;
    const Series& excesses = by_rank[suspect.rank];
    if (!excesses.empty()) {
      measure(model, excesses, each);
    }
    if (std::ranges::all_of(excesses, [](Excess one) { return one.step->cohort == kNobody; })) {
      add_incomparable(suspect, suspects);
    } else if (!suspect.pattern) {
      const bool is_always_slow =
          std::ranges::min(excesses, {}, &Excess::ns).ns >= suspect.least_cost;
      if (is_always_slow || each.needs_more_steps) {
        suspects.unproven.push_back(suspect.rank);
      }
      suspects.may_hide_a_straggler = suspects.may_hide_a_straggler || is_always_slow;
    }
    if (suspect.pattern || !suspect.pauses.empty()) {
      suspects.named.push_back(std::move(suspect));
    }
  }
  std::ranges::stable_sort(suspects.named, std::greater{}, [](const Suspect& suspect) {
    return suspect.excess / suspect.step_length;
  });
  return suspects;
}

}  // namespace nccltap::analysis::delay
