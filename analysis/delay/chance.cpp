#include "analysis/delay/chance.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <utility>

#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis::delay {
namespace {

// A bettor stakes a part of its capital on each step, and counts an excess up to a part of the
// step.
struct Bettor {
  double stake = 0;
  double most_share = 0;
};
// They suit a rank that is always the slowest, one that is always slow beside others that are
// sometimes slower, one that noise often hides, and one that is slow now and then.
constexpr std::array<Bettor, 4> kBettors{
    {{0.97, 100}, {0.8, kLeastShare}, {0.5, 100}, {0.15, 100}}};
// Slowness tends to last, so a step that follows a slow one is no fresh draw among many ranks. It
// counts as a draw among this many at most.
constexpr double kMostRepeatedPayout = 4;
// Capital stops growing here, far above any bar, so that it stays finite.
constexpr double kMostCapital = 1e100;

// A difference too small to tell is no evidence, however steady.
double counted_excess(const Cohort& cohort, double excess, const Bettor& bettor) {
  return std::clamp((excess / cohort.length) - (kMostOfIt * kLeastShare), 0.0, bettor.most_share);
}

}  // namespace

// A bet on a rank pays its excess over the step's mean excess. That is fair if ranks are shuffled,
// so its capital ever reaches k times the start with a chance of at most 1 in k. The longest steps
// come first, which finds a rank that is slow only at times at no cost in false alarms.
ChanceTest::ChanceTest(const Model& model, Excess excess_of, double tries)
    : model_(model),
      excess_of_(std::move(excess_of)),
      bar_(std::log(static_cast<double>(model.timelines().size()) * tries / kFalseAlarms)) {
  std::vector<const Cohort*> longest_first;
  longest_first.reserve(model.cohorts.size());
  for (const Cohort& cohort : model.cohorts) {
    longest_first.push_back(&cohort);
  }
  std::ranges::stable_sort(longest_first, std::greater{}, &Cohort::length);
  std::array<double, kBettors.size()> start{};
  start.fill(1);
  std::vector capitals(model.timelines().size(), start);
  evidence_.resize(capitals.size(), 1);
  for (const Cohort* const cohort : longest_first) {
    for (std::size_t index = 0; index < kBettors.size(); ++index) {
      const Bettor& bettor = kBettors[index];
      double mean = 0;
      for (const RankStep* const step : cohort->steps) {
        mean += counted_excess(*cohort, excess_of_(*step), bettor) /
                static_cast<double>(cohort->steps.size());
      }
      for (const RankStep* const step : cohort->steps) {
        const double payout =
            mean > 0 ? std::min(counted_excess(*cohort, excess_of_(*step), bettor) / mean,
                                most_payout(*step, /*is_always_slow=*/false))
                     : 1;
        double& capital = capitals[step->rank][index];
        capital = std::min(capital * (1 + (bettor.stake * (payout - 1))), kMostCapital);
      }
    }
    for (const RankStep* const step : cohort->steps) {
      evidence_[step->rank] = std::max(evidence_[step->rank], mean_of(capitals[step->rank]));
    }
  }
  std::ranges::transform(evidence_, evidence_.begin(), [](double most) { return std::log(most); });
}

double ChanceTest::most_payout(const RankStep& step, bool is_always_slow) const {
  const RankStep& before =
      &step == model_.timelines()[step.rank].steps.data() ? step : *std::prev(&step);
  const bool repeats = before.end == step.begin && before.cohort != kNobody &&
                       (is_always_slow || excess_of_(before) >= kMostOfIt * excess_of_(step));
  const auto peers = static_cast<double>(model_.cohorts[step.cohort].steps.size());
  return repeats ? std::min(kMostRepeatedPayout, peers) : peers;
}

double usual_loss_of(std::span<const RankStep> steps, const ChanceTest::Excess& excess_of) {
  double losses = 0;
  double squares = 0;
  for (const RankStep& step : steps) {
    const double loss = step.weight > 0 ? std::max(excess_of(step), 0.0) : 0;
    losses += step.weight * loss;
    squares += step.weight * loss * loss;
  }
  return losses > 0 ? squares / losses : 0;
}

// Where others are as slow for several steps in a row, such a spell is one draw and not several.
bool ChanceTest::is_beyond_chance(int rank) const {
  if (evidence_[rank] < bar_) {
    return false;
  }
  const double loss = usual_loss_of(model_.timelines()[rank].steps, excess_of_);
  const auto is_slow = [&](const RankStep& step) {
    return step.cohort != kNobody && excess_of_(step) >= kMostOfIt * loss;
  };
  // Over their slow steps, the mean length of the spell: the factor by which a sum's variance
  // grows.
  double slow_steps = 0;
  double squares = 0;
  for (const int peer : model_.stages.ranks_in(model_.stages.stage_of(rank))) {
    double spell = 0;
    for (const RankStep& step : model_.timelines()[peer].steps) {
      spell = evidence_[peer] < bar_ && is_slow(step) ? spell + 1 : 0;
      slow_steps += spell > 0 ? 1 : 0;
      squares += spell > 0 ? (2 * spell) - 1 : 0;
    }
  }
  return evidence_[rank] >= bar_ * (slow_steps > 0 ? squares / slow_steps : 1);
}

bool ChanceTest::needs_more_steps(int rank) const {
  double most = -std::log(static_cast<double>(kBettors.size()));
  for (const RankStep& step : model_.timelines()[rank].steps) {
    if (step.cohort != kNobody) {
      most += std::log(most_payout(step, /*is_always_slow=*/true));
    }
  }
  return most < bar_;
}

}  // namespace nccltap::analysis::delay
