#include "analysis/delay/chance.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <numbers>
#include <numeric>
#include <set>
#include <utility>

#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis::delay {
namespace {

// Any two steps make a pattern.
constexpr std::size_t kLeastSlowSteps = 3;
// Slowness tends to last, so a slow step follows another with at least this chance.
constexpr double kLeastRepeat = 0.25;
// A delay twice as long is taken to be four times as rare, which is a very heavy tail.
constexpr double kTailExponent = 2;
// Spells are seen in this many windows of the run. Fewer would not show how their counts vary.
constexpr std::size_t kWindows = 10;
// The true period is nearly always the commonest distance between slow steps, or a close second.
constexpr std::size_t kPeriodsTried = 4;
// A period or a beginning gets a quarter of the false alarms that the plain pattern does. An end
// gets far less, since a spell that is over is the least worth a false alarm.
constexpr double kRarerKind = 4;
constexpr double kRarerEnd = 30;

bool follows_slow_step(const Series& series, std::size_t index, double level) {
  return index > 0 && series[index - 1].step->ordinal + 1 == series[index].step->ordinal &&
         series[index - 1].ns >= kMostOfIt * level;
}

// The logarithm of how much better their own rate explains so many slow steps than `rate` does.
double surprise_of(double slow, double steps, double rate) {
  const auto term = [&](double count, double chance) {
    return count > 0 ? count * std::log(count / steps / chance) : 0;
  };
  return term(slow, rate) + term(steps - slow, 1 - rate);
}

std::vector<std::int64_t> commonest_of(std::vector<std::int64_t> values, std::size_t most) {
  std::map<std::int64_t, int> counts;
  std::ranges::for_each(values, [&](std::int64_t value) { ++counts[value]; });
  values.clear();
  for (const auto& [value, count] : counts) {
    values.push_back(value);
  }
  std::ranges::stable_sort(values, std::greater{}, [&](auto value) { return counts[value]; });
  values.resize(std::min(values.size(), most));
  return values;
}

// Patterns over the whole run, with the periods that the slow steps suggest.
std::vector<Pattern> periods_in(const Series& series, double level) {
  std::vector<std::int64_t> slow;
  std::vector<std::int64_t> distances;
  // Of a sample of steps, only this may be the period.
  std::int64_t divisor = 0;
  for (const auto& [step, ns] : series) {
    if (ns >= level) {
      // Noise may have put other slow steps between two of the pattern.
      for (const std::int64_t earlier :
           std::span(slow).last(std::min(slow.size(), kLeastSlowSteps))) {
        distances.push_back(step->ordinal - earlier);
        divisor = std::gcd(divisor, distances.back());
      }
      slow.push_back(step->ordinal);
    }
  }
  std::vector<std::int64_t> periods = commonest_of(std::move(distances), kPeriodsTried);
  periods.insert(periods.end(), {1, divisor});
  std::erase(periods, 0);
  sort_unique(periods);
  std::vector<Pattern> patterns;
  for (const std::int64_t every : periods) {
    std::vector<std::int64_t> phases = slow;
    std::ranges::for_each(phases, [every](std::int64_t& ordinal) { ordinal %= every; });
    patterns.push_back(
        {.every = every, .phase = commonest_of(std::move(phases), 1).front(), .level = level});
  }
  return patterns;
}

// The part of the run in which most of the pattern's steps are slow.
Pattern densest_part_of(const Series& series, const Pattern& pattern, double rate) {
  const double gain = std::log((1 + rate) / 2 / rate);
  Pattern best = pattern;
  double most = 0;
  double sum = 0;
  std::int64_t first = 0;
  for (const auto& [step, ns] : series) {
    if (pattern.holds(*step)) {
      first = sum > 0 ? first : step->ordinal;
      sum = std::max(sum + (ns >= pattern.level ? gain : -std::numbers::ln2), 0.0);
      if (sum > most) {
        most = sum;
        best.first = first;
        best.last = step->ordinal;
      }
    }
  }
  return best;
}

// Among how many it was chosen, against the plain pattern of all steps.
double choices_of(const Pattern& pattern, std::size_t steps) {
  const auto every = static_cast<double>(pattern.every);
  const double places = kRarerKind * std::max(static_cast<double>(steps) / every, 1.0);
  return (pattern.every > 1 ? kRarerKind * every * every : 1) * (pattern.begins() ? places : 1) *
         (pattern.ends() ? kRarerEnd * places : 1);
}

}  // namespace

// Of some of a rank's steps.
struct ChanceTest::Tally {
  double steps = 0;
  double slow = 0;
  double spells = 0;
  // What the slow ones are less surprising, for others being slow in the same step, and for
  // following a slow step.
  double for_others = 0;
  double for_repeats = 0;

  void operator+=(const Tally& other) {
    *this = {steps + other.steps, slow + other.slow, spells + other.spells,
             for_others + other.for_others, for_repeats + other.for_repeats};
  }
  // Spells that are longer than the rank's own rate explains win some of that back.
  [[nodiscard]] double lost_to_repeats() const {
    const double rate = slow / steps;
    if (rate == 1 || slow - spells <= rate * slow) {
      return for_repeats;
    }
    const double sticking = surprise_of(slow - spells, slow, rate) +
                            surprise_of(spells, std::max(steps - slow, spells), rate);
    return std::max(for_repeats - sticking, 0.0);
  }
};

ChanceTest::ChanceTest(std::vector<Series> peers, Terms terms)
    : peers_(std::move(peers)), terms_(terms) {
  for (int peer = 0; peer < std::ssize(peers_); ++peer) {
    for (int index = 0; index < std::ssize(peers_[peer]); ++index) {
      const auto& [step, ns] = peers_[peer][index];
      ++steps_;
      ++cohorts_[step->cohort].ranks;
      if (ns >= kMostOfIt * terms.least) {
        cells_.push_back({ns, peer, index});
      }
    }
  }
  std::ranges::stable_sort(cells_, std::greater{}, &Cell::ns);
  for (const Cell& cell : cells_) {
    cohorts_[peers_[cell.peer][cell.index].step->cohort].slow.push_back(cell.ns);
  }
}

std::span<const ChanceTest::Cell> ChanceTest::cells_from(double level) const {
  return {cells_.begin(), std::ranges::upper_bound(cells_, level, std::greater{}, &Cell::ns)};
}

ChanceTest::Tally ChanceTest::tally_of(const Series& series, std::size_t index, double level,
                                       double rate) const {
  const auto& [step, ns] = series[index];
  if (ns < level) {
    return {.steps = 1};
  }
  // Some steps scatter more. Where others were slow too, only shuffling that step's ranks is fair.
  double chance = rate;
  if (const auto& [ranks, slow] = cohorts_.at(step->cohort);
      step->cohort != kNobody && slow.size() > 1 && slow[1] >= kMostOfIt * level) {
    const auto as_slow = std::ranges::upper_bound(slow, level, std::greater{}) - slow.begin();
    chance = std::max(rate, static_cast<double>(as_slow) / ranks);
  }
  const bool repeats = follows_slow_step(series, index, level);
  return {.steps = 1,
          .slow = 1,
          .spells = repeats ? 0.0 : 1.0,
          .for_others = std::log(chance / rate),
          .for_repeats = repeats ? std::log(std::max(kLeastRepeat / chance, 1.0)) : 0};
}

// The logarithm of a likelihood ratio: the rank is slow at one rate in the pattern and at a lower
// one outside it, against all ranks being slow at the same rate in all steps.
double ChanceTest::evidence_of(const Tally& inside, const Tally& all, double level) const {
  const std::size_t all_slow = cells_from(level).size();
  const double rate = static_cast<double>(all_slow) / steps_;
  if (inside.slow < kLeastSlowSteps || inside.slow <= rate * inside.steps) {
    return 0;
  }
  double evidence = surprise_of(inside.slow, inside.steps, rate) - inside.for_others;
  // Its quick steps say nothing against a rank that is quicker than the rest as a whole.
  if (const double outside = all.steps - inside.steps;
      all.slow - inside.slow < rate * outside && all.slow >= std::round(rate * all.steps)) {
    evidence += surprise_of(all.slow - inside.slow, outside, rate);
  }
  // If nothing else is as slow, how far they stand out counts too. One spell is an incident.
  if (inside.slow == static_cast<double>(all_slow)) {
    const double next = all_slow < cells_.size() ? cells_[all_slow].ns : 0;
    const double ratio = level / std::max({next, terms_.least, terms_.rival});
    evidence += std::max(inside.spells - 1, 0.0) * kTailExponent * std::log(std::max(ratio, 1.0));
  }
  return evidence;
}

// How many times more a window's slow steps vary in number than independent ones would, which is
// about the length of a spell. It is taken from the other ranks, each at its own rate.
double ChanceTest::spell_beside(std::size_t peer, const Pattern& pattern) const {
  const Series& own = peers_[peer];
  // A part of the run is left out, so that a rank without peers can be its own example.
  std::array<bool, kWindows> is_left_out{};
  std::set<int> own_cohorts;
  for (std::size_t index = 0; index < own.size(); ++index) {
    is_left_out[index * kWindows / own.size()] |= pattern.spans(*own[index].step);
    if (own[index].ns >= kMostOfIt * pattern.level) {
      own_cohorts.insert(own[index].step->cohort);
    }
  }
  const auto others = static_cast<double>(std::ranges::count(is_left_out, false));
  const bool is_part = pattern.is_part() && others > 1;
  const double windows = is_part ? others : kWindows;
  std::map<int, std::array<double, kWindows>> counts;
  std::map<int, double> shared;
  for (const Cell& cell : cells_from(kMostOfIt * pattern.level)) {
    const Series& series = peers_[cell.peer];
    const std::size_t window = cell.index * kWindows / series.size();
    shared[cell.peer] += own_cohorts.contains(series[cell.index].step->cohort) ? 1 : 0;
    counts[cell.peer][window] += is_part && is_left_out[window] ? 0 : 1;
  }
  // Ranks that are slow when this one is, as on one host, show its own spells again.
  std::erase_if(counts, [&](const auto& count) {
    return !(is_part && peers_.size() == 1) &&
           shared[count.first] > kMostOfIt * static_cast<double>(own_cohorts.size());
  });
  double seen = 1;
  double expected = 1;
  for (const auto& [other, slow] : counts) {
    std::array<double, kWindows> steps{};
    for (std::size_t index = 0; index < peers_[other].size(); ++index) {
      const std::size_t window = index * kWindows / peers_[other].size();
      steps[window] += is_part && is_left_out[window] ? 0 : 1;
    }
    const double all = std::reduce(slow.begin(), slow.end());
    const double rate = all / std::max(std::reduce(steps.begin(), steps.end()), 1.0);
    for (std::size_t window = 0; window < kWindows; ++window) {
      seen += std::pow(slow[window] - (rate * steps[window]), 2);
    }
    expected += all * (1 - rate) * (windows - 1) / windows;
  }
  return std::max(seen / expected, 1.0);
}

// Ranks that take turns each have a period, but none has more slow steps than the others.
bool ChanceTest::is_one_turn(std::size_t peer, const Pattern& pattern) const {
  std::vector<double> slow(peers_.size());
  for (const Cell& cell : cells_from(kMostOfIt * pattern.level)) {
    ++slow[cell.peer];
  }
  const double own = slow[peer];
  slow.erase(slow.begin() + static_cast<std::ptrdiff_t>(peer));
  return own - median_of(std::move(slow)) < kMostOfIt * pattern.slow_steps;
}

// The logarithm of the odds against chance, less what naming a rank takes. Counts the slow steps.
double ChanceTest::margin_of(std::size_t peer, const Series& series, std::span<const Tally> tallies,
                             Pattern& pattern) const {
  Tally all;
  Tally inside;
  for (std::size_t index = 0; index < series.size(); ++index) {
    all += tallies[index];
    inside += pattern.holds(*series[index].step) ? tallies[index] : Tally{};
  }
  pattern.slow_steps = inside.slow;
  const double evidence = evidence_of(inside, all, pattern.level);
  const double bar = std::log(terms_.tries * choices_of(pattern, series.size()) / kFalseAlarms);
  const double odds =
      evidence - (pattern.is_part() ? inside.for_repeats : inside.lost_to_repeats());
  if (odds <= bar || (pattern.every > 1 && is_one_turn(peer, pattern))) {
    return 0;
  }
  return std::min(odds, evidence / spell_beside(peer, pattern)) - bar;
}

std::optional<Pattern> ChanceTest::best_of(std::size_t peer, const Series& series) const {
  std::vector<double> levels;
  for (const Excess& excess : series) {
    if (excess.ns >= terms_.least) {
      levels.push_back(excess.ns);
    }
  }
  std::ranges::sort(levels, std::greater{});
  std::optional<Pattern> best;
  double most = 0;
  // At each level the rank has a sixth fewer slow steps. So their number grows only slowly.
  for (std::size_t slow = levels.size(); slow >= kLeastSlowSteps; slow -= 1 + (slow / 6)) {
    const double level = levels[slow - 1];
    const double rate = static_cast<double>(cells_from(level).size()) / steps_;
    std::vector<Tally> tallies(series.size());
    for (std::size_t index = 0; index < series.size(); ++index) {
      tallies[index] = tally_of(series, index, level, rate);
    }
    for (const Pattern& whole : periods_in(series, level)) {
      const Pattern part = densest_part_of(series, whole, rate);
      Pattern up_to = part;
      Pattern since = part;
      up_to.first = whole.first;
      since.last = whole.last;
      for (Pattern pattern : {whole, up_to, since, part}) {
        if (const double margin = margin_of(peer, series, tallies, pattern); margin > most) {
          most = margin;
          best = pattern;
        }
      }
    }
  }
  return best;
}

// A rank that has a second pattern beside the first is judged over all its steps.
std::optional<Pattern> ChanceTest::pattern_of(std::size_t peer) const {
  const std::optional<Pattern> best = best_of(peer, peers_[peer]);
  if (!best) {
    return best;
  }
  Series rest = peers_[peer];
  std::erase_if(rest, [&](const Excess& excess) { return best->holds(*excess.step); });
  const std::optional<Pattern> second = best_of(peer, rest);
  if (!second) {
    return best;
  }
  const double level = std::min(best->level, second->level);
  return Pattern{.level = level, .slow_steps = (best->least_loss() + second->least_loss()) / level};
}

bool ChanceTest::needs_more_steps(std::size_t peer) const {
  const Series& series = peers_[peer];
  const double rate = static_cast<double>(series.size()) / steps_;
  double most = 0;
  for (std::size_t index = 0; index < series.size(); ++index) {
    most -= std::log(std::max(rate, follows_slow_step(series, index, kUnseen) ? kLeastRepeat : 0));
  }
  return most < std::log(terms_.tries / kFalseAlarms);
}

}  // namespace nccltap::analysis::delay
