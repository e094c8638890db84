#include "analysis/delay/carried_lateness.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/delay/suspects.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

// A rank that computes beside an operation is not held by it, so what seems its waiting there is
// missing from its own time. Where operations block, own time is steadier by itself. Where they
// overlap compute, it is steadier with that waiting added.
class OwnAgainstWaiting {
 public:
  // Windows are compared only with those near them, since a job's work may change as it goes.
  void add(std::span<const WindowSpan> spans) {
    constexpr std::size_t kNear = 12;
    for (std::size_t index = 1; index < spans.size(); ++index) {
      const std::size_t pairs = changes_alone_.size();
      for (const WindowSpan& earlier : spans.first(index).last(std::min(index, kNear))) {
        add_pair(earlier, spans[index]);
      }
      compared_windows_ += changes_alone_.size() > pairs ? 1 : 0;
    }
  }

  // Nothing if the work varies too much to tell.
  [[nodiscard]] std::optional<bool> shows_overlap() const {
    constexpr double kLeastGap = 0.15;
    const double by_chance = 1.2 / std::sqrt(std::max(compared_windows_, 1));
    const double clear_ratio = 1 + std::max(by_chance, kLeastGap);
    const double alone = trimmed_mean_of(changes_alone_);
    const double with_waiting = trimmed_mean_of(changes_with_waiting_);
    if (std::max(alone, with_waiting) <= clear_ratio * std::min(alone, with_waiting)) {
      return std::nullopt;
    }
    return with_waiting < alone;
  }

 private:
  void add_pair(const WindowSpan& one, const WindowSpan& other) {
    // Unlike windows hold unlike work, and a step with one sync point has no repeated waiting.
    const bool are_alike =
        one.periods == other.periods &&
        std::max(one.length, other.length) < 2 * std::min(one.length, other.length);
    const double more_waiting = other.repeated_wait - one.repeated_wait;
    if (are_alike && one.repeated_wait > 0 && other.repeated_wait > 0) {
      changes_alone_.push_back(std::abs(other.own - one.own));
      changes_with_waiting_.push_back(std::abs(other.own - one.own + more_waiting));
    }
  }

  int compared_windows_ = 0;
  std::vector<double> changes_alone_;
  std::vector<double> changes_with_waiting_;
};

std::vector<int> groups_of(const Layout& layout, std::span<const int> endpoints) {
  std::vector<int> groups(endpoints.size());
  std::ranges::transform(endpoints, groups.begin(),
                         [&](int endpoint) { return layout.endpoints[endpoint].group; });
  sort_unique(groups);
  return groups;
}

std::optional<bool> waiting_displaces_own_time(const Layout& layout, const DelayLog& delays,
                                               std::span<const int> endpoints) {
  constexpr std::size_t kEnoughGroups = 8;
  std::vector<int> groups = groups_of(layout, endpoints);
  groups.resize(std::min(groups.size(), kEnoughGroups));
  OwnAgainstWaiting trend;
  for (const int group : groups) {
    trend.add(delays.of_group(group).spans);
  }
  return trend.shows_overlap();
}

// Below this, lateness does not vary enough to show anything.
constexpr double kLeastSquares = 1e6;

std::int64_t sync_points_of(const Layout& layout, const DelayLog& delays, int endpoint) {
  return delays.of_group(layout.endpoints[endpoint].group).sync_points_per_period;
}

bool lateness_changes_slowly(const Layout& layout, const DelayLog& delays,
                             std::span<const int> endpoints) {
  constexpr std::int64_t kLeastSyncPoints = 4;
  std::vector<double> ratios;
  for (const int endpoint : endpoints) {
    const EndpointDelays& logged = delays.of_endpoint(endpoint);
    if (sync_points_of(layout, delays, endpoint) >= kLeastSyncPoints &&
        logged.squared_distances > kLeastSquares) {
      ratios.push_back(logged.squared_steps / logged.squared_distances);
    }
  }
  return !ratios.empty() && median_of(ratios) < chronic::kCarriedBelow;
}

bool lateness_is_handed_over(const DelayLog& delays, std::span<const int> endpoints) {
  constexpr std::int64_t kLeastChances = 4;
  std::vector<double> shares;
  for (const int endpoint : endpoints) {
    const Handovers& handovers = delays.of_endpoint(endpoint).handovers;
    shares.push_back(static_cast<double>(handovers.seen()) /
                     static_cast<double>(std::max(handovers.chances(), kLeastChances)));
  }
  return median_of(shares) > 0.5;
}

// Where transfers nearly fill the time between buckets, all but the slowest member have the next
// one queued already. That cuts lateness off at the same length each time, which hides the other
// signs. A loop of calls with no work between any of them is no such queue.
bool buckets_queue_up(const Layout& layout, const DelayLog& delays,
                      std::span<const int> endpoints) {
  constexpr double kLeastShareOfSyncPoints = 0.25;
  double times = 0;
  for (const int endpoint : endpoints) {
    times += static_cast<double>(delays.of_endpoint(endpoint).times_behind_queue);
  }
  double periods = 0;
  double sync_points = 0;
  for (const int group : groups_of(layout, endpoints)) {
    const GroupDelays& logged = delays.of_group(group);
    for (const WindowSpan& window_span : logged.spans) {
      periods += static_cast<double>(window_span.periods);
      sync_points += static_cast<double>(window_span.periods * logged.sync_points_per_period);
    }
  }
  return times > kLeastShareOfSyncPoints * sync_points && times < sync_points - (periods / 2);
}

// The sum of the squares by which a period's lateness differs from the usual, outliers aside.
double squared_swings_of(std::span<const Window> windows) {
  std::vector<double> lateness(windows.size());
  std::ranges::transform(windows, lateness.begin(), &Window::lateness);
  const double spread = spread_of(std::move(lateness));
  return spread * spread * static_cast<double>(windows.size());
}

// Lateness that arises anew swings half as much between periods as it steps within them. Carried
// lateness swings far more, but so does that of blocking calls at a pace that varies by step. So
// this sign is left to steps of few sync points, where to follow it wrongly hides least.
bool lateness_swings_by_step(const Layout& layout, const DelayLog& delays,
                             std::span<const int> endpoints) {
  constexpr std::int64_t kMostSyncPoints = 16;
  constexpr double kLeastSwing = 2;
  std::vector<double> swings;
  for (const int endpoint : endpoints) {
    const EndpointDelays& logged = delays.of_endpoint(endpoint);
    if (sync_points_of(layout, delays, endpoint) <= kMostSyncPoints &&
        logged.squared_steps > kLeastSquares) {
      swings.push_back(squared_swings_of(logged.windows) / logged.squared_steps);
    }
  }
  return median_of(swings) > kLeastSwing;
}

}  // namespace

Carrying carrying_of(const Layout& layout, const DelayLog& delays, std::span<const int> endpoints) {
  if (lateness_changes_slowly(layout, delays, endpoints) ||
      lateness_is_handed_over(delays, endpoints) || buckets_queue_up(layout, delays, endpoints)) {
    return Carrying::certain;
  }
  const std::optional<bool> shown = waiting_displaces_own_time(layout, delays, endpoints);
  const bool carries = shown ? *shown : lateness_swings_by_step(layout, delays, endpoints);
  return carries ? Carrying::likely : Carrying::no;
}

bool show_blocking(std::span<const WindowSpan> spans) {
  OwnAgainstWaiting trend;
  trend.add(spans);
  return !trend.shows_overlap().value_or(true);
}

}  // namespace nccltap::analysis
