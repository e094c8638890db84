#include "analysis/carried_lateness.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "analysis/arithmetic.h"
#include "analysis/suspects.h"

namespace nccltap::analysis {
namespace {

// Kendall's test and Sen's slope, of own time against waiting. Windows are compared only with those
// near them, since a job's work may change as it goes.
class OwnAgainstWaiting {
 public:
  void add(std::span<const Stretch> stretches) {
    constexpr std::size_t kNear = 16;
    for (std::size_t first = 0; first < stretches.size(); first += kNear) {
      add_pairs(stretches.subspan(first, std::min(kNear, stretches.size() - first)));
    }
  }

  [[nodiscard]] bool falls() const {
    constexpr double kLeastErrors = 2.5;
    return steep_pairs_ * 2 > pairs_ && lead_of_falling_ > kLeastErrors * std::sqrt(variance_);
  }

 private:
  // The slope is 0 for blocking operations, and -(n - 1) / n for n that overlap.
  static constexpr double kSteep = -0.25;

  void add_pairs(std::span<const Stretch> near) {
    const auto count = static_cast<double>(near.size());
    variance_ += count * (count - 1) * ((2 * count) + 5) / 18;
    for (std::size_t index = 1; index < near.size(); ++index) {
      for (const Stretch& earlier : near.first(index)) {
        add_pair(earlier, near[index]);
      }
    }
  }

  void add_pair(const Stretch& one, const Stretch& other) {
    const auto change_of = [&](double Stretch::*sum) {
      return (other.*sum / static_cast<double>(other.periods)) -
             (one.*sum / static_cast<double>(one.periods));
    };
    if (const double more_waiting = change_of(&Stretch::waited); more_waiting != 0) {
      const double slope = change_of(&Stretch::own) / more_waiting;
      ++pairs_;
      steep_pairs_ += slope < kSteep ? 1 : 0;
      lead_of_falling_ += slope < 0 ? 1 : -1;
    }
  }

  std::int64_t pairs_ = 0;
  std::int64_t steep_pairs_ = 0;
  double lead_of_falling_ = 0;
  double variance_ = 0;
};

// A rank that computes beside an operation is not held by it. So the longer the members seem to
// wait in a step, the less own time they seem to have.
bool waiting_displaces_own_time(const Layout& layout, const DelayLog& delays,
                                std::span<const int> seats) {
  constexpr std::size_t kEnoughGroups = 32;
  std::vector<int> groups(seats.size());
  std::ranges::transform(seats, groups.begin(), [&](int seat) { return layout.seats[seat].group; });
  sort_unique(groups);
  groups.resize(std::min(groups.size(), kEnoughGroups));
  OwnAgainstWaiting trend;
  for (const int group : groups) {
    trend.add(delays.of_group(group).stretches);
  }
  return trend.falls();
}

// This needs several meetings in a step, but not many steps.
bool lateness_changes_slowly(const Layout& layout, const DelayLog& delays,
                             std::span<const int> seats) {
  constexpr std::int64_t kLeastMeetingsForRatio = 4;
  constexpr double kLeastSquares = 1e6;
  std::vector<double> ratios;
  for (const int seat : seats) {
    const SeatDelays& logged = delays.of_seat(seat);
    if (delays.of_group(layout.seats[seat].group).meetings_per_period >= kLeastMeetingsForRatio &&
        logged.squared_distances > kLeastSquares) {
      ratios.push_back(logged.squared_steps / logged.squared_distances);
    }
  }
  return !ratios.empty() && median_of(ratios) < chronic::kCarriedBelow;
}

}  // namespace

bool carry_lateness(const Layout& layout, const DelayLog& delays, std::span<const int> seats) {
  return lateness_changes_slowly(layout, delays, seats) ||
         waiting_displaces_own_time(layout, delays, seats);
}

}  // namespace nccltap::analysis
