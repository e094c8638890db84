#include "analysis/delay/chance.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

// Of jobs whose slowness falls on ranks at random, at most this part have a rank named.
constexpr double kFalseAlarms = 0.001;
// The part of its capital that each of three bettors stakes on a step: one suits a rank that is
// always slowest, and the others one that noise often hides.
constexpr std::array kStakes{0.95, 0.5, 0.15};
// Capital stops growing here, far above any bar, so that it stays finite.
constexpr double kMostCapital = 1e100;

// A difference too small to tell is no evidence, however steady.
double counted_excess(const Cohort& cohort, const RankStep& step) {
  return std::max(step.excess - (kMostOfIt * kLeastShare * cohort.length), 0.0);
}

}  // namespace

// A bet on a rank pays its excess over the step's mean excess. That is fair if ranks are shuffled,
// so its capital ever reaches k times the start with a chance of at most 1 in k. The longest steps
// come first, which finds a rank that is slow only at times at no cost in false alarms.
ChanceTest::ChanceTest(const Model& model)
    : model_(model), bar_(std::log(static_cast<double>(model.timelines().size()) / kFalseAlarms)) {
  std::vector<const Cohort*> longest_first;
  longest_first.reserve(model.cohorts.size());
  for (const Cohort& cohort : model.cohorts) {
    longest_first.push_back(&cohort);
  }
  std::ranges::stable_sort(longest_first, std::greater{}, &Cohort::length);
  std::vector capitals(model.timelines().size(), std::array{1.0, 1.0, 1.0});
  evidence_.resize(capitals.size(), 1);
  for (const Cohort* const cohort : longest_first) {
    double mean = 0;
    for (const RankStep* const step : cohort->steps) {
      mean += counted_excess(*cohort, *step) / static_cast<double>(cohort->steps.size());
    }
    for (const RankStep* const step : cohort->steps) {
      const double payout = mean > 0 ? counted_excess(*cohort, *step) / mean : 1;
      auto& capital = capitals[step->rank];
      for (std::size_t bettor = 0; bettor < kStakes.size(); ++bettor) {
        capital[bettor] =
            std::min(capital[bettor] * (1 + (kStakes[bettor] * (payout - 1))), kMostCapital);
      }
      evidence_[step->rank] = std::max(evidence_[step->rank], mean_of(capital));
    }
  }
  std::ranges::transform(evidence_, evidence_.begin(), [](double most) { return std::log(most); });
}

// Where others are as slow for several steps in a row, such a spell is one draw and not several.
bool ChanceTest::is_beyond_chance(int rank, double excess) const {
  if (evidence_[rank] < bar_) {
    return false;
  }
  double slow_steps = 0;
  double spells = 0;
  for (const int peer : model_.stages.ranks_in(model_.stages.stage_of(rank))) {
    bool was_slow = false;
    for (const RankStep& step : model_.timelines()[peer].steps) {
      const bool is_slow = evidence_[peer] < bar_ && step.excess >= kMostOfIt * excess;
      slow_steps += is_slow ? 1 : 0;
      spells += is_slow && !was_slow ? 1 : 0;
      was_slow = is_slow;
    }
  }
  // Spells whose lengths vary raise the variance of a sum by twice their mean length, less one.
  return evidence_[rank] >= bar_ * (spells > 0 ? (2 * slow_steps / spells) - 1 : 1);
}

bool ChanceTest::needs_more_steps(int rank) const {
  return std::ranges::all_of(model_.timelines()[rank].steps, [&](const RankStep& step) {
    return step.cohort == kNobody || step.excess >= kLeastShare * step.length();
  });
}

}  // namespace nccltap::analysis
