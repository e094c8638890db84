#include "analysis/delay/suspects.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <numeric>
#include <set>

#include "analysis/delay/chance.h"
#include "analysis/delay/places.h"
#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/numbers/raised_stretch.h"

namespace nccltap::analysis::delay {
namespace {

// A scheduler alone can hold a thread for tens of milliseconds.
constexpr double kLeastPause = 50e6;
// One event cannot pass a test of chance. But the greatest of many random delays is hardly ever
// three times the next, even where their tail is heavy; or twice, if it is a whole step long.
constexpr double kPauseOverRivals = 3;
constexpr double kLongPauseOverRivals = 2;
// A record this short has shown so little of its noise that a pause must be a whole step long.
constexpr double kStepsThatShowNoise = 10;
// More pauses than this are a habit: of one rank, or where different ranks have them, of the job.
constexpr std::size_t kFewPauses = 3;

// The whole step and its places share the false alarms.
constexpr double kTests = 2;

// A rank's steps that are judged.
struct Excesses {
  std::vector<const RankStep*> steps;
  std::vector<double> values;
  double usual = 0;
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
  return excesses;
}

// A delay that only a few ranks reach, and that is clear of all lesser delays and of `floor`.
double bar_of(const Model& model, const std::vector<Excesses>& by_rank, double floor) {
  std::vector<std::pair<double, const RankStep*>> delays;
  for (const Excesses& excesses : by_rank) {
    for (const RankStep* const step : excesses.steps) {
      if (step->excess - excesses.usual >= floor / kPauseOverRivals) {
        delays.emplace_back(step->excess - excesses.usual, step);
      }
    }
  }
  std::ranges::stable_sort(delays, std::greater{}, [](const auto& delay) { return delay.first; });
  double least = -kUnseen;
  std::set<int> ranks;
  // All ranks of a host may pause at once.
  std::set<const JobStep*> moments;
  for (std::size_t index = 0; index < delays.size(); ++index) {
    const auto [delay, step] = delays[index];
    if (ranks.insert(step->rank).second) {
      moments.insert(model.sample.step_at(step->middle()));
    }
    if (moments.size() > kFewPauses || 2 * ranks.size() > by_rank.size()) {
      break;
    }
    const double rival = index + 1 < delays.size() ? delays[index + 1].first : 0;
    const double bar = std::max(std::clamp(model.sample.usual_length, kLongPauseOverRivals * rival,
                                           kPauseOverRivals * rival),
                                floor);
    least = delay >= bar ? bar : least;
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

// The steps between those, if there are three or more all through the run; otherwise 1.
std::int64_t period_of(const Model& model, std::span<const RankStep* const> steps) {
  if (steps.size() < kFewPauses) {
    return 1;
  }
  std::int64_t period = 0;
  double count = 0;
  for (const RankStep* const step : steps) {
    period = std::gcd(period, step->ordinal - steps.front()->ordinal);
    count += step->weight;
  }
  // A period or so may be lost at the run's ends, and a fifth to noise.
  constexpr double kLeastSeen = 0.8;
  const auto all =
      static_cast<double>(model.sample.steps.back().ordinal - model.sample.steps.front().ordinal);
  return (count + 1) * static_cast<double>(period) >= kLeastSeen * all ? period : 1;
}

// Finds when the rank was slow, and by how much.
void measure(const Model& model, const Excesses& excesses, Suspect& suspect) {
  std::span<const RankStep* const> steps = excesses.steps;
  const std::optional<Stretch> slow = raised_stretch_of(excesses.values);
  // A rank may have several spells, and is then judged over the whole run.
  constexpr double kLeastInSpell = 0.75;
  const auto sum_of = [&](std::size_t first, std::size_t end) {
    return mean_of(std::span(excesses.values).subspan(first, end - first)) *
           static_cast<double>(end - first);
  };
  if (slow && slow->rise > kMostOfIt * slow->level &&
      sum_of(slow->first, slow->end) > kLeastInSpell * sum_of(0, steps.size())) {
    suspect.period.from = slow->first > 0 ? steps[slow->first]->begin : kUnseen;
    suspect.period.until = slow->end < steps.size() ? steps[slow->end - 1]->end : -kUnseen;
    steps = steps.subspan(slow->first, slow->end - slow->first);
  }
  double weights = 0;
  for (const RankStep* const step : steps) {
    const double weight = step->weight;
    weights += weight;
    suspect.excess += weight * step->excess;
    suspect.step_length += weight * step->length();
  }
  suspect.steps = static_cast<int>(steps.size());
  suspect.excess /= weights;
  suspect.step_length /= weights;
  // Pauses that lengthen the mean step do not make a rank any less slow.
  suspect.least_cost = kLeastShare * std::min(suspect.step_length, model.sample.usual_length);
  const double usual_loss = usual_loss_of(model.timelines()[suspect.rank].steps, &RankStep::excess);
  std::vector<const RankStep*> slow_steps;
  std::ranges::copy_if(steps, std::back_inserter(slow_steps),
                       [&](const RankStep* step) { return step->excess > kMostOfIt * usual_loss; });
  suspect.every = period_of(model, slow_steps);
}

// A delay at one place can be plain there, and lost in the noise of the whole step.
void test_worst_place(const Model& model, std::map<int, ChanceTest>& tests, Suspect& suspect) {
  const int rank = suspect.rank;
  const std::optional<WorstPlace> worst = worst_place_of(model, rank);
  if (!worst || (!tests.contains(worst->key) && tests.size() >= kMostFindings)) {
    return;
  }
  if (!tests.contains(worst->key)) {
    tests.try_emplace(worst->key, model, excess_at(model, model.stages.stage_of(rank), worst->key),
                      kTests * worst->choices);
  }
  suspect.is_chronic = tests.at(worst->key).is_beyond_chance(rank);
  suspect.key = suspect.is_chronic ? worst->key : kNobody;
}

}  // namespace

Suspects find_suspects(const Model& model) {
  std::vector<Excesses> by_rank;
  std::ranges::transform(model.timelines(), std::back_inserter(by_rank), excesses_of);
  // What a rank does again and again need not be long to stand out.
  const double habit_bar = bar_of(model, by_rank, kLeastShare * model.sample.usual_length);
  const double pause_share =
      std::max(kPauseShare, kStepsThatShowNoise / static_cast<double>(model.sample.steps.size()));
  const double pause_bar =
      bar_of(model, by_rank, std::max(kLeastPause, pause_share * model.sample.usual_length));
  const ChanceTest test(model, &RankStep::excess, kTests);
  std::map<int, ChanceTest> place_tests;
  Suspects suspects;
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    const Excesses& excesses = by_rank[rank];
    const bool has_peers = std::ranges::any_of(
        excesses.steps, [](const RankStep* step) { return step->cohort != kNobody; });
    if (!has_peers) {
      suspects.incomparable.push_back(rank);
    }
    if (excesses.steps.empty()) {
      continue;
    }
    const std::vector<const RankStep*> repeated = steps_above(excesses, habit_bar);
    const bool is_periodic = period_of(model, repeated) > 1;
    const bool has_habit = is_periodic || repeated.size() > kFewPauses;
    Suspect suspect{.rank = rank,
                    .pauses = steps_above(excesses, pause_bar),
                    .least_pause = excesses.usual + (has_habit ? habit_bar : pause_bar),
                    .has_habit = has_habit};
    measure(model, excesses, suspect);
    // Mending a rank cannot win much more than it loses.
    if (suspect.excess >= kMostOfIt * suspect.least_cost) {
      suspect.is_chronic = is_periodic || test.is_beyond_chance(rank);
      if (!suspect.is_chronic) {
        test_worst_place(model, place_tests, suspect);
      }
    }
    const bool is_always_slow = std::ranges::min(excesses.values) >= suspect.least_cost;
    if (has_peers && !suspect.is_chronic && (is_always_slow || test.needs_more_steps(rank))) {
      suspects.unproven.push_back(rank);
      suspects.may_hide_a_straggler = suspects.may_hide_a_straggler || is_always_slow;
    }
    if (suspect.is_chronic || !suspect.pauses.empty()) {
      suspects.named.push_back(std::move(suspect));
    }
  }
  std::ranges::stable_sort(suspects.named, std::greater{}, [](const Suspect& suspect) {
    return suspect.excess / suspect.step_length;
  });
  return suspects;
}

}  // namespace nccltap::analysis::delay
