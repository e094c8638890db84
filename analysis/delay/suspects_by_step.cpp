#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "analysis/delay/carried_lateness.h"
#include "analysis/delay/suspects.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

using chronic::kLeastShare;

constexpr std::size_t kLeastWindows = 6;
constexpr std::size_t kLeastJoinedWindows = 8;
constexpr std::size_t kLeastWindowsOfPart = 10;
// A delay that comes every few steps is steady once that many are taken together.
constexpr std::array<std::size_t, 8> kJoins{1, 2, 3, 4, 6, 8, 12, 16};
constexpr double kLeastLateWindows = 0.75;

// What endpoints in one role have in common, as shares of one period.
struct Background {
  double spread = 0;
  // How much slower than their peers the others are by chance.
  double chance = 0;
  // How many they are.
  std::size_t endpoints = 0;
  Carrying carrying = Carrying::no;
};

// A run of windows.
struct WindowRange {
  std::size_t first = 0;
  std::size_t count = 0;
};

// One endpoint's windows.
class Series {
 public:
  Series(const ScannedJob& job, const DelayLog& delays, int endpoint)
      : windows_(delays.of_endpoint(endpoint).windows),
        spans_(delays.of_group(job.layout.endpoints[endpoint].group).spans) {}

  [[nodiscard]] WindowRange whole() const { return {.count = windows_.size()}; }
  [[nodiscard]] const WindowSpan& window_span(std::size_t index) const { return spans_[index]; }

  [[nodiscard]] std::span<const WindowSpan> spans(WindowRange range) const {
    return std::span(spans_).subspan(range.first, range.count);
  }

  // The value's share of the time in each `join` windows of the range.
  template <typename Value>
  [[nodiscard]] std::vector<double> shares(WindowRange range, std::size_t join,
                                           const Value& value) const {
    std::vector<double> result;
    result.reserve(range.count / join);
    for (std::size_t first = range.first; first + join <= range.first + range.count;
         first += join) {
      double sum = 0;
      double length = 0;
      for (std::size_t index = first; index < first + join; ++index) {
        sum += std::invoke(value, windows_[index]);
        length += spans_[index].length;
      }
      result.push_back(sum / length);
    }
    return result;
  }

  template <typename Value>
  [[nodiscard]] double typical(WindowRange range, std::size_t join, const Value& value) const {
    return trimmed_mean_of(shares(range, join, value));
  }

  [[nodiscard]] double period(WindowRange range, std::size_t join) const {
    std::vector<double> lengths;
    for (std::size_t first = range.first; first + join <= range.first + range.count;
         first += join) {
      lengths.push_back(length_of({first, join}) / static_cast<double>(periods({first, join})));
    }
    return trimmed_mean_of(lengths);
  }

  [[nodiscard]] std::int64_t periods(WindowRange range) const {
    std::int64_t total = 0;
    for (const WindowSpan& each : spans(range)) {
      total += each.periods;
    }
    return total;
  }

  [[nodiscard]] double periods_per_window(WindowRange range) const {
    std::vector<double> counts;
    counts.reserve(range.count);
    for (const WindowSpan& each : spans(range)) {
      counts.push_back(static_cast<double>(each.periods));
    }
    return median_of(std::move(counts));
  }

  [[nodiscard]] double length_of(WindowRange range) const {
    double total = 0;
    for (const WindowSpan& each : spans(range)) {
      total += each.length;
    }
    return total;
  }

 private:
  const std::vector<Window>& windows_;
  const std::vector<WindowSpan>& spans_;
};

double waited_elsewhere(const Window& window) {
  return window.lateness - window.excess;
}

// The run of windows in which late ones most outnumber the others.
WindowRange latest_part(std::span<const double> shares) {
  WindowRange best;
  WindowRange current;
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
  StepSearch(const ScannedJob& job, const Stages& stages, const DelayLog& delays)
      : job_(job), stages_(stages), delays_(delays), backgrounds_(job.layout.endpoints.size()) {
    std::map<Stages::StageKey, std::vector<int>> endpoints_in;
    for (int endpoint = 0; endpoint < std::ssize(job.layout.endpoints); ++endpoint) {
      if (delays.of_endpoint(endpoint).windows.size() >= kLeastWindows &&
          rank_of(endpoint).is_fully_timed()) {
        endpoints_in[stages.role_of(endpoint)].push_back(endpoint);
        endpoints_.push_back(endpoint);
      }
    }
    for (const auto& [role, endpoints] : endpoints_in) {
      measure_background(endpoints);
    }
  }

  [[nodiscard]] std::vector<Suspect> search() const {
    std::vector<Suspect> suspects;
    for (const int endpoint : endpoints_) {
      if (const std::optional<Suspect> suspect = examine(endpoint)) {
        suspects.push_back(*suspect);
      }
    }
    return suspects;
  }

 private:
  [[nodiscard]] const RankScan& rank_of(int endpoint) const {
    return job_.scan.ranks[job_.layout.endpoints[endpoint].rank];
  }

  void measure_background(std::span<const int> endpoints) {
    std::vector<double> spreads;
    std::vector<double> chances;
    const Carrying carrying = carrying_of(job_.layout, delays_, endpoints);
    const bool carries = carrying != Carrying::no;
    for (const int endpoint : endpoints) {
      const Series series(job_, delays_, endpoint);
      const double periods = series.periods_per_window(series.whole());
      const double seen = series.typical(series.whole(), 1, &Window::excess_if_slower);
      // Chance lateness is counted again at each sync point, like any other.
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
    for (std::size_t index = 0; index < endpoints.size(); ++index) {
      backgrounds_[endpoints[index]] = {spread, others.without(chances[index]), endpoints.size(),
                                        carrying};
    }
  }

  [[nodiscard]] std::optional<Suspect> examine(int endpoint) const {
    const Series series(job_, delays_, endpoint);
    const WindowRange whole = series.whole();
    const WindowRange part = latest_part(series.shares(whole, 1, &Window::excess));
    const double length = series.length_of(part);
    if (part.count >= kLeastWindowsOfPart && part.count * 5 < whole.count * 4 &&
        (length * 5 >= series.length_of(whole) || length >= 1e9)) {
      if (std::optional<Suspect> suspect = test(endpoint, series, part, 1)) {
        const WindowSpan& last = series.window_span(part.first + part.count - 1);
        suspect->from = series.window_span(part.first).start;
        suspect->until = last.start + last.length;
        return suspect;
      }
    }
    for (const std::size_t join : kJoins) {
      if (join > 1 && whole.count < join * kLeastJoinedWindows) {
        break;
      }
      if (const std::optional<Suspect> suspect = test(endpoint, series, whole, join)) {
        return suspect;
      }
    }
    return std::nullopt;
  }

  // Whether the shares are steadily high, and beyond what chance gives.
  [[nodiscard]] bool stands_out(int endpoint, const std::vector<double>& shares,
                                double periods_in_each, bool was_chosen) const {
    const Background& background = backgrounds_[endpoint];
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
    const double errors = chronic::standard_errors(background.endpoints, count * periods_in_each);
    return share >= kLeastShare && share >= strictness * errors * spread / std::sqrt(count) &&
           share >= strictness * chronic::least_over_chance(background.chance);
  }

  [[nodiscard]] bool carries_lateness(int endpoint, const Series& series, WindowRange range) const {
    const Carrying carrying = backgrounds_[endpoint].carrying;
    if (carrying == Carrying::likely && range.count < series.whole().count) {
      return !show_blocking(series.spans(range));
    }
    return carrying != Carrying::no;
  }

  [[nodiscard]] std::optional<Suspect> test(int endpoint, const Series& series, WindowRange range,
                                            std::size_t join) const {
    const bool carries = carries_lateness(endpoint, series, range);
    const auto own_delay = [&](const Window& window) -> double {
      if (!carries) {
        return window.excess;
      }
      return std::min<double>(window.excess, window.peak - std::max(waited_elsewhere(window), 0.0));
    };
    const std::vector<double> shares = series.shares(range, join, own_delay);
    const double periods_in_each = series.periods_per_window(range) * static_cast<double>(join);
    if (!stands_out(endpoint, shares, periods_in_each,
                    join > 1 || range.count < series.whole().count)) {
      return std::nullopt;
    }

    const double period = series.period(range, join);
    const double delay = trimmed_mean_of(shares) * period;
    const double peak = series.typical(range, join, &Window::peak) * period;
    const double waited = series.typical(range, join, waited_elsewhere) * period;
    const bool is_late = series.typical(range, join, &Window::lateness) >= kLeastShare / 2;
    const RankScan& rank = rank_of(endpoint);
    const double unseen =
        rank.polled_launches > 0 ? static_cast<double>(rank.usual_uncertainty_ns) : 0;
    const auto times = static_cast<double>(join);
    if (!chronic::is_long_enough(delay * times, is_late ? peak * times : 0,
                                 delays_.of_endpoint(endpoint).main_cause()) ||
        peak * times < unseen || chronic::may_be_second_hand(waited, peak, delay, period) ||
        !(is_late || delays_its_receivers(endpoint))) {
      return std::nullopt;
    }
    return Suspect{
        .endpoint = endpoint,
        .delay = delay,
        .period = period,
        .period_is_step = delays_.of_group(job_.layout.endpoints[endpoint].group).periods_are_steps,
        .observations = series.periods(range),
        .cause = is_late ? delays_.of_endpoint(endpoint).main_cause() : Cause::unknown};
  }

  [[nodiscard]] bool delays_its_receivers(int endpoint) const {
    return held_up_a_receiver(job_.layout, stages_, endpoint, [&](int theirs) {
      const Series series(job_, delays_, theirs);
      return series.typical(series.whole(), 1, &Window::lateness) >= kLeastShare / 2 &&
             series.typical(series.whole(), 1, waited_elsewhere) >= kLeastShare / 2;
    });
  }

  const ScannedJob& job_;
  const Stages& stages_;
  const DelayLog& delays_;
  // Those with enough windows.
  std::vector<int> endpoints_;
  std::vector<Background> backgrounds_;
};

}  // namespace

std::vector<Suspect> suspects_by_step(const ScannedJob& job, const Stages& stages,
                                      const DelayLog& delays) {
  return StepSearch(job, stages, delays).search();
}

}  // namespace nccltap::analysis
