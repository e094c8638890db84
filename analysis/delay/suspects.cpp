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
// One event cannot pass a test of chance. But the greatest of many random delays is seldom twice
// the next, even where their tail is heavy.
constexpr double kPauseOverRivals = 2;
// More pauses than this are a habit: of one rank, or where different ranks have them, of the job.
constexpr std::size_t kFewPauses = 3;

// A rank's steps that are judged.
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
    if (step.weight > 0) {
      excesses.steps.push_back(&step);
      excesses.values.push_back(step.excess);
    }
  }
  excesses.usual = std::max(median_of(excesses.values), 0.0);
  excesses.greatest =
      excesses.steps.empty() ? 0 : std::ranges::max(excesses.values) - excesses.usual;
  return excesses;
}

// A delay that the few worst ranks reach, and that is clear of all others' by `margin`.
double bar_of(const Model& model, const std::vector<Excesses>& by_rank, double margin) {
  std::vector<const Excesses*> worst;
  for (const Excesses& excesses : by_rank) {
    if (!excesses.steps.empty()) {
      worst.push_back(&excesses);
    }
  }
  std::ranges::stable_sort(worst, std::greater{}, &Excesses::greatest);
  double least = -kUnseen;
  // All ranks of a host may pause at once.
  std::set<const JobStep*> moments;
  for (std::size_t index = 0; index < worst.size() / 2; ++index) {
    moments.insert(model.sample.step_at(
        std::ranges::max(worst[index]->steps, {}, &RankStep::excess)->middle()));
    if (moments.size() > kFewPauses) {
      break;
    }
    const double bar = (kPauseOverRivals * worst[index + 1]->greatest) + margin;
    least = worst[index]->greatest >= bar ? bar : least;
  }
  return least;
}

// The longest first.
std::vector<const RankStep*> steps_above(const Excesses& excesses, double bar) {
  std::vector<const RankStep*> steps = excesses.steps;
  std::erase_if(steps, [&](const RankStep* step) { return step->excess - excesses.usual < bar; });
  std::ranges::stable_sort(steps, std::greater{}, &RankStep::excess);
  return steps;
}

// The steps between those, if there are three or more and none is left out; otherwise 1.
std::int64_t period_of(const Model& model, std::span<const RankStep* const> steps) {
  std::int64_t period = 0;
  double count = 0;
  for (const RankStep* const step : steps) {
    period = std::gcd(period, step->number - steps.front()->number);
    count += step->weight;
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
    const double weight = step->weight;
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
  // What a rank does again and again need not be long to stand out.
  const double habit_bar = bar_of(model, by_rank, kLeastShare * model.sample.usual_length);
  const double pause_bar =
      bar_of(model, by_rank, std::max(kLeastPause, kPauseShare * model.sample.usual_length));
  const ChanceTest test(model);
  Suspects suspects;
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    const Excesses& excesses = by_rank[rank];
    if (std::ranges::all_of(excesses.steps,
                            [](const RankStep* step) { return step->cohort == kNobody; })) {
      suspects.incomparable.push_back(rank);
    } else if (test.needs_more_steps(rank)) {
      suspects.unproven.push_back(rank);
    }
    if (excesses.steps.empty()) {
      continue;
    }
    const std::vector<const RankStep*> repeated = steps_above(excesses, habit_bar);
    const bool has_habit = repeated.size() > kFewPauses || period_of(model, repeated) > 1;
    Suspect suspect{.rank = rank,
                    .pauses = steps_above(excesses, pause_bar),
                    .least_pause = excesses.usual + (has_habit ? habit_bar : pause_bar),
                    .has_habit = has_habit};
    const double usual_loss = measure(model, excesses, suspect);
    // Mending a rank cannot win much more than it loses.
    suspect.is_chronic = suspect.excess >= kMostOfIt * kLeastShare * suspect.step_length &&
                         (has_habit || test.is_beyond_chance(rank, usual_loss));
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
