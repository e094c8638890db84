#include "analysis/delay/suspects.h"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <set>

#include "analysis/delay/chance.h"
#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/numbers/raised_stretch.h"

namespace nccltap::analysis {
namespace {

// A scheduler alone can hold a thread for tens of milliseconds.
constexpr double kLeastPause = 50e6;
// One event cannot pass a test of chance. But the greatest of many random delays is hardly ever
// three times the next, even where their tail is heavy.
constexpr double kPauseOverRivals = 3;
// More pauses than this are a habit: of one rank, or where different ranks have them, of the job.
constexpr std::size_t kFewPauses = 3;

// A rank's steps that have peers.
struct Excesses {
  std::vector<const RankStep*> steps;
  std::vector<double> values;
  double usual = 0;
  // Beyond that.
  double greatest = 0;
};

Excesses excesses_of(const Timeline& timeline) {
  Excesses excesses;
  for (const RankStep& step : timeline.steps) {
    if (step.cohort != kNobody) {
      excesses.steps.push_back(&step);
      excesses.values.push_back(step.excess);
    }
  }
  excesses.usual = std::max(median_of(excesses.values), 0.0);
  excesses.greatest =
      excesses.steps.empty() ? 0 : std::ranges::max(excesses.values) - excesses.usual;
  return excesses;
}

// The least delay that is a pause: that of the few ranks whose greatest stands clear of all
// others'.
double least_pause_of(const Model& model, const std::vector<Excesses>& by_rank) {
  std::vector<const Excesses*> worst;
  for (const Excesses& excesses : by_rank) {
    if (!excesses.steps.empty()) {
      worst.push_back(&excesses);
    }
  }
  std::ranges::stable_sort(worst, std::greater{}, &Excesses::greatest);
  const double floor = std::max(kLeastPause, kPauseShare * model.sample.usual_length);
  double least = -kUnseen;
  // All ranks of a host may pause at once.
  std::set<int> moments;
  for (std::size_t index = 0; index < worst.size() / 2; ++index) {
    moments.insert(std::ranges::max(worst[index]->steps, {}, &RankStep::excess)->cohort);
    if (moments.size() > kFewPauses || worst[index]->greatest < floor) {
      break;
    }
    const double bar = kPauseOverRivals * worst[index + 1]->greatest;
    least = worst[index]->greatest >= bar ? std::max(bar, floor) : least;
  }
  return least;
}

// The steps between those, if there are three or more and none is left out; otherwise 1.
std::int64_t period_of(const Model& model, std::span<const RankStep* const> steps) {
  std::int64_t period = 0;
  double count = 0;
  for (const RankStep* const step : steps) {
    period = std::gcd(period, step->number - steps.front()->number);
    count += model.cohorts[step->cohort].weight;
  }
  const auto all = static_cast<double>(model.sample.steps.size());
  return steps.size() >= kFewPauses && count * static_cast<double>(period) > kMostOfIt * all
             ? period
             : 1;
}

// Finds when the rank was slow, and returns how much it usually lost in such a step.
double measure(const Model& model, const Excesses& excesses, Suspect& suspect) {
  std::span<const RankStep* const> steps = excesses.steps;
  const std::optional<Stretch> slow = raised_stretch_of(excesses.values);
  if (slow && slow->rise > kMostOfIt * slow->level) {
    suspect.period.from = slow->first > 0 ? steps[slow->first]->begin : kUnseen;
    suspect.period.until = slow->end < steps.size() ? steps[slow->end - 1]->end : -kUnseen;
    steps = steps.subspan(slow->first, slow->end - slow->first);
  }
  double weights = 0;
  double losses = 0;
  double squares = 0;
  for (const RankStep* const step : steps) {
    const double weight = model.cohorts[step->cohort].weight;
    const double loss = std::max(step->excess, 0.0);
    weights += weight;
    losses += weight * loss;
    squares += weight * loss * loss;
    suspect.excess += weight * step->excess;
    suspect.step_length += weight * step->length();
  }
  suspect.steps = static_cast<int>(steps.size());
  suspect.excess /= weights;
  suspect.step_length /= weights;
  const double usual_loss = losses > 0 ? squares / losses : 0;
  std::vector<const RankStep*> slow_steps;
  std::ranges::copy_if(steps, std::back_inserter(slow_steps),
                       [&](const RankStep* step) { return step->excess > kMostOfIt * usual_loss; });
  suspect.every = period_of(model, slow_steps);
  return usual_loss;
}

}  // namespace

Suspects find_suspects(const Model& model) {
  std::vector<Excesses> by_rank;
  std::ranges::transform(model.timelines(), std::back_inserter(by_rank), excesses_of);
  const double least_pause = least_pause_of(model, by_rank);
  const ChanceTest test(model);
  Suspects suspects;
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    const Excesses& excesses = by_rank[rank];
    if (excesses.steps.empty()) {
      suspects.incomparable.push_back(rank);
      continue;
    }
    Suspect suspect{.rank = rank};
    std::ranges::copy_if(
        excesses.steps, std::back_inserter(suspect.pauses),
        [&](const RankStep* step) { return step->excess - excesses.usual >= least_pause; });
    std::ranges::stable_sort(suspect.pauses, std::greater{}, &RankStep::excess);
    const double usual_loss = measure(model, excesses, suspect);
    const bool has_habit =
        suspect.pauses.size() > kFewPauses || period_of(model, suspect.pauses) > 1;
    // Mending a rank cannot win much more than it loses.
    suspect.is_chronic = suspect.excess >= kMostOfIt * kLeastShare * suspect.step_length &&
                         (has_habit || test.is_beyond_chance(rank, usual_loss));
    if (!suspect.is_chronic && test.needs_more_steps(rank)) {
      suspects.unproven.push_back(rank);
    }
    suspect.has_habit = has_habit;
    if (suspect.is_chronic || !suspect.pauses.empty()) {
      suspects.named.push_back(std::move(suspect));
    }
  }
  std::ranges::stable_sort(suspects.named, std::greater{}, [](const Suspect& suspect) {
    return suspect.excess / suspect.step_length;
  });
  return suspects;
}

}  // namespace nccltap::analysis
