#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/delay/delay_log.h"
#include "analysis/delay/slot_log.h"
#include "analysis/run/scanned_job.h"
#include "analysis/run/stages.h"

namespace nccltap::analysis {

// A rank that one communicator shows to be chronically slow by its own doing.
struct Suspect {
  int endpoint = 0;
  // What it loses in a period, and that period's length.
  double delay = 0;
  double period = 0;
  bool period_is_step = false;
  // The periods, or under sampling the sync points, that show it.
  std::int64_t observations = 0;
  bool sampled = false;
  // Of a sampled one: it arrives late there, and is not only seen to hold others up.
  bool is_late = false;
  // Unknown where a bubble hides the delay, since the cause shows only at a late arrival.
  Cause cause = Cause::unknown;
  // Where only a part of the run shows it.
  std::optional<double> from;
  std::optional<double> until;
};

// The tests that both searches put a suspect to. Shares are of the period's length.
namespace chronic {

// Ranks of a healthy job differ by a percent or two.
inline constexpr double kLeastShare = 0.025;
// With thousands of ranks, the innocent that is unluckiest comes to about four standard errors.
inline constexpr double kStandardErrors = 5;
// Lateness that is carried from sync point to sync point has a von Neumann ratio below this;
// lateness that arises anew each time has about 2.
inline constexpr double kCarriedBelow = 0.9;

// Delays are skewed, so among many ranks the worst mean of a few periods lies further out still.
[[nodiscard]] inline double standard_errors(std::size_t ranks, double periods) {
  constexpr double kFewRanks = 8;
  constexpr double kForEachDoubling = 1.5;
  const double doublings = std::log2(std::max(static_cast<double>(ranks) / kFewRanks, 1.0));
  return kStandardErrors + (kForEachDoubling * doublings / std::sqrt(periods));
}

// Where the others are often late by chance, as on an overloaded host, one rank may be so a little
// more often for a long time. `chance` is the mean share by which they are.
[[nodiscard]] inline double least_over_chance(double chance) {
  return chance * std::clamp(75 * chance, 1.5, 5.0);
}

// Ranks that wake from one operation are served in some order, which can be the same every time.
// So a delay on the host must be longer than that, at one sync point or over the period.
[[nodiscard]] inline bool is_long_enough(double delay, double peak, Cause cause) {
  return cause == Cause::gpu_busy ? delay >= 20e3 : peak >= 300e3 || delay >= 1e6;
}

// A rank that was held up once is late for each overlapped operation that follows, and only the
// first shows the reason. So it is cleared if what it waited elsewhere covers its worst lateness.
[[nodiscard]] inline bool may_be_second_hand(double waited, double peak, double delay,
                                             double period) {
  return waited > 0.6 * peak && waited > std::min(0.01 * period, 0.1 * delay);
}

}  // namespace chronic

// A pipeline's bubble can hide a slow rank from its own peers. Then a rank that it sends to is late
// among its peers, for having waited. `was_held_up` is asked of such ranks' endpoints.
template <typename Predicate>
[[nodiscard]] bool held_up_a_receiver(const Layout& layout, const Stages& stages, int endpoint,
                                      const Predicate& was_held_up) {
  return std::ranges::any_of(stages.receivers_of(layout.endpoints[endpoint].rank),
                             [&](int receiver) {
                               const int theirs = stages.counterpart(layout, receiver, endpoint);
                               return theirs != kNobody && was_held_up(theirs);
                             });
}

// From ranks that timed every launch, step by step.
[[nodiscard]] std::vector<Suspect> suspects_by_step(const ScannedJob& job, const Stages& stages,
                                                    const DelayLog& delays);
// From ranks that timed a sample.
[[nodiscard]] std::vector<Suspect> suspects_by_slot(const ScannedJob& job, const Stages& stages,
                                                    const DelayLog& delays, const SlotLog& slots);

// A missing row shifts all later launches into other slots, so its peers cannot be compared by
// them.
[[nodiscard]] inline bool a_member_has_gaps(const ScannedJob& job, const ProcessGroup& group) {
  return std::ranges::any_of(group.endpoints, [&](int endpoint) {
    return job.scan.ranks[job.layout.endpoints[endpoint].rank].has_gaps;
  });
}

}  // namespace nccltap::analysis
