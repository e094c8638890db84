#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "analysis/arithmetic.h"
#include "analysis/carried_lateness.h"
#include "analysis/suspects.h"

namespace nccltap::analysis {
namespace {

using chronic::kLeastShare;

constexpr std::size_t kLeastWindows = 6;
constexpr std::size_t kLeastJoinedWindows = 8;
constexpr std::size_t kLeastWindowsOfPart = 10;
// A delay that comes every few steps is steady once that many are taken together.
constexpr std::array<std::size_t, 8> kJoins{1, 2, 3, 4, 6, 8, 12, 16};
constexpr double kLeastLateWindows = 0.75;

// What seats in one role have in common, as shares of one period.
struct Background {
  double spread = 0;
  // How much slower than their peers the others are by chance.
  double chance = 0;
  // How many they are.
  std::size_t seats = 0;
  Carrying carrying = Carrying::no;
};

// A run of windows.
struct Range {
  std::size_t first = 0;
  std::size_t count = 0;
};

// One seat's windows.
class Series {
 public:
  Series(const Study& study, const DelayLog& delays, int seat)
      : windows_(delays.of_seat(seat).windows),
        stretches_(delays.of_group(study.layout.seats[seat].group).stretches) {}

  [[nodiscard]] Range whole() const { return {.count = windows_.size()}; }
  [[nodiscard]] const Stretch& stretch(std::size_t index) const { return stretches_[index]; }

  [[nodiscard]] std::span<const Stretch> stretches(Range range) const {
    return std::span(stretches_).subspan(range.first, range.count);
  }

  // The value's share of the time in each `join` windows of the range.
  template <typename Value>
  [[nodiscard]] std::vector<double> shares(Range range, std::size_t join,
                                           const Value& value) const {
    std::vector<double> result;
    result.reserve(range.count / join);
    for (std::size_t first = range.first; first + join <= range.first + range.count;
         first += join) {
      double sum = 0;
      double length = 0;
      for (std::size_t index = first; index < first + join; ++index) {
        sum += std::invoke(value, windows_[index]);
        length += stretches_[index].length;
      }
      result.push_back(sum / length);
    }
    return result;
  }

  template <typename Value>
  [[nodiscard]] double typical(Range range, std::size_t join, const Value& value) const {
    return trimmed_mean_of(shares(range, join, value));
  }

  [[nodiscard]] double period(Range range, std::size_t join) const {
    std::vector<double> lengths;
    for (std::size_t first = range.first; first + join <= range.first + range.count;
         first += join) {
      lengths.push_back(length_of({first, join}) / static_cast<double>(periods({first, join})));
    }
    return trimmed_mean_of(lengths);
  }

  [[nodiscard]] std::int64_t periods(Range range) const {
    std::int64_t total = 0;
    for (const Stretch& each : stretches(range)) {
      total += each.periods;
    }
    return total;
  }

  [[nodiscard]] double periods_per_window(Range range) const {
    std::vector<double> counts;
    counts.reserve(range.count);
    for (const Stretch& each : stretches(range)) {
      counts.push_back(static_cast<double>(each.periods));
    }
    return median_of(std::move(counts));
  }

  [[nodiscard]] double length_of(Range range) const {
    double total = 0;
    for (const Stretch& each : stretches(range)) {
      total += each.length;
    }
    return total;
  }

 private:
  const std::vector<Window>& windows_;
  const std::vector<Stretch>& stretches_;
};

double waited_elsewhere(const Window& window) {
  return window.lateness - window.excess;
}

// The run of windows in which late ones most outnumber the others.
Range latest_part(std::span<const double> shares) {
  Range best;
  Range current;
  int best_lead = 0;
  int lead = 0;
  for (std::size_t index = 0; index < shares.size(); ++index) {
    if (lead <= 0) {
      current = {.first = index};
      lead = 0;
    }
    ++current.count;
    lead += shares[index] >= kLeastShare ? 1 : -1;
    if (lead > best_lead) {
      best = current;
      best_lead = lead;
    }
  }
  return best;
}

class StepSearch {
 public:
  StepSearch(const Study& study, const Stages& stages, const DelayLog& delays)
      : study_(study), stages_(stages), delays_(delays), backgrounds_(study.layout.seats.size()) {
    std::map<Stages::Role, std::vector<int>> seats_in;
    for (int seat = 0; seat < std::ssize(study.layout.seats); ++seat) {
      if (delays.of_seat(seat).windows.size() >= kLeastWindows && rank_of(seat).is_fully_timed()) {
        seats_in[stages.role_of(seat)].push_back(seat);
        seats_.push_back(seat);
      }
    }
    for (const auto& [role, seats] : seats_in) {
      measure_background(seats);
    }
  }

  [[nodiscard]] std::vector<Suspect> search() const {
    std::vector<Suspect> suspects;
    for (const int seat : seats_) {
      if (const std::optional<Suspect> suspect = examine(seat)) {
        suspects.push_back(*suspect);
      }
    }
    return suspects;
  }

 private:
  [[nodiscard]] const RankScan& rank_of(int seat) const {
    return study_.scan.ranks[study_.layout.seats[seat].rank];
  }

  void measure_background(std::span<const int> seats) {
    std::vector<double> spreads;
    std::vector<double> chances;
    const Carrying carrying = carrying_of(study_.layout, delays_, seats);
    const bool carries = carrying != Carrying::no;
    for (const int seat : seats) {
      const Series series(study_, delays_, seat);
      const double periods = series.periods_per_window(series.whole());
      const double seen = series.typical(series.whole(), 1, &Window::excess_if_slower);
      // Chance lateness is counted again at each meeting, like any other.
      const double chance =
          carries ? std::min(seen, series.typical(series.whole(), 1, &Window::peak)) : seen;
      spreads.push_back(spread_of(series.shares(series.whole(), 1, &Window::excess)) *
                        std::sqrt(periods) * (chance < seen ? chance / seen : 1));
      chances.push_back(chance);
    }
    const double spread = median_of(spreads);
    std::vector<double> reordered = chances;
    reordered.resize(std::max<std::size_t>(reordered.size(), 2));
    const MedianOfOthers others(reordered);
    for (std::size_t index = 0; index < seats.size(); ++index) {
      backgrounds_[seats[index]] = {spread, others.without(chances[index]), seats.size(), carrying};
    }
  }

  [[nodiscard]] std::optional<Suspect> examine(int seat) const {
    const Series series(study_, delays_, seat);
    const Range whole = series.whole();
    const Range part = latest_part(series.shares(whole, 1, &Window::excess));
    const double length = series.length_of(part);
    if (part.count >= kLeastWindowsOfPart && part.count * 5 < whole.count * 4 &&
        (length * 5 >= series.length_of(whole) || length >= 1e9)) {
      if (std::optional<Suspect> suspect = test(seat, series, part, 1)) {
        const Stretch& last = series.stretch(part.first + part.count - 1);
        suspect->from = series.stretch(part.first).start;
        suspect->until = last.start + last.length;
        return suspect;
      }
    }
    for (const std::size_t join : kJoins) {
      if (join > 1 && whole.count < join * kLeastJoinedWindows) {
        break;
      }
      if (const std::optional<Suspect> suspect = test(seat, series, whole, join)) {
        return suspect;
      }
    }
    return std::nullopt;
  }

  // Whether the shares are steadily high, and beyond what chance gives.
  [[nodiscard]] bool stands_out(int seat, const std::vector<double>& shares, double periods_in_each,
                                bool was_chosen) const {
    const Background& background = backgrounds_[seat];
    const auto count = static_cast<double>(shares.size());
    const auto late =
        std::ranges::count_if(shares, [](double one) { return one > kLeastShare / 2; });
    if (static_cast<double>(late) < kLeastLateWindows * count) {
      return false;
    }
    const double share = trimmed_mean_of(shares);
    const double spread =
        std::max(spread_of(shares), background.spread / std::sqrt(periods_in_each));
    // Trying parts and joins gives chance more tries.
    const double strictness = was_chosen ? 1.3 : 1;
    const double errors = chronic::standard_errors(background.seats, count * periods_in_each);
    return share >= kLeastShare && share >= strictness * errors * spread / std::sqrt(count) &&
           share >= strictness * chronic::least_over_chance(background.chance);
  }

  [[nodiscard]] bool carries_lateness(int seat, const Series& series, Range range) const {
    const Carrying carrying = backgrounds_[seat].carrying;
    if (carrying == Carrying::likely && range.count < series.whole().count) {
      return !show_blocking(series.stretches(range));
    }
    return carrying != Carrying::no;
  }

  [[nodiscard]] std::optional<Suspect> test(int seat, const Series& series, Range range,
                                            std::size_t join) const {
    const bool carries = carries_lateness(seat, series, range);
    const auto own_delay = [&](const Window& window) -> double {
      if (!carries) {
        return window.excess;
      }
      return std::min<double>(window.excess, window.peak - std::max(waited_elsewhere(window), 0.0));
    };
    const std::vector<double> shares = series.shares(range, join, own_delay);
    const double periods_in_each = series.periods_per_window(range) * static_cast<double>(join);
    if (!stands_out(seat, shares, periods_in_each,
                    join > 1 || range.count < series.whole().count)) {
      return std::nullopt;
    }

    const double period = series.period(range, join);
    const double delay = trimmed_mean_of(shares) * period;
    const double peak = series.typical(range, join, &Window::peak) * period;
    const double waited = series.typical(range, join, waited_elsewhere) * period;
    const bool is_late = series.typical(range, join, &Window::lateness) >= kLeastShare / 2;
    const RankScan& rank = rank_of(seat);
    const double unseen =
        rank.polled_launches > 0 ? static_cast<double>(rank.usual_uncertainty_ns) : 0;
    const auto times = static_cast<double>(join);
    if (!chronic::is_long_enough(delay * times, is_late ? peak * times : 0,
                                 delays_.of_seat(seat).main_cause()) ||
        peak * times < unseen || chronic::may_be_second_hand(waited, peak, delay, period) ||
        !(is_late || delays_its_receivers(seat))) {
      return std::nullopt;
    }
    return Suspect{
        .seat = seat,
        .delay = delay,
        .period = period,
        .period_is_step = delays_.of_group(study_.layout.seats[seat].group).periods_are_steps,
        .observations = series.periods(range),
        .cause = is_late ? delays_.of_seat(seat).main_cause() : Cause::unknown};
  }

  [[nodiscard]] bool delays_its_receivers(int seat) const {
    return held_up_a_receiver(study_.layout, stages_, seat, [&](int theirs) {
      const Series series(study_, delays_, theirs);
      return series.typical(series.whole(), 1, &Window::lateness) >= kLeastShare / 2 &&
             series.typical(series.whole(), 1, waited_elsewhere) >= kLeastShare / 2;
    });
  }

  const Study& study_;
  const Stages& stages_;
  const DelayLog& delays_;
  // Those with enough windows.
  std::vector<int> seats_;
  std::vector<Background> backgrounds_;
};

}  // namespace

std::vector<Suspect> suspects_by_step(const Study& study, const Stages& stages,
                                      const DelayLog& delays) {
  return StepSearch(study, stages, delays).search();
}

}  // namespace nccltap::analysis
