#pragma once

#include <optional>
#include <vector>

#include "analysis/slot_log.h"
#include "analysis/stages.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// A mean, with the square of its standard error.
struct Estimate {
  double value = 0;
  double variance = 0;

  Estimate& operator+=(const Estimate& other) {
    value += other.value;
    variance += other.variance;
    return *this;
  }
  Estimate& operator-=(const Estimate& other) { return *this += {-other.value, other.variance}; }
};

// What a member does on average between one meeting and the next, measured from its peers.
struct SlotEstimate {
  // The timed meetings. With none, only `waited` is known.
  double samples = 0;
  // The lateness at this meeting, less that with which it left the previous one.
  Estimate fell_behind;
  // The variance of one meeting's lateness, as is usual in this role.
  double noise = 0;
  // The variance of its change since the meeting before, likewise, if both were ever timed.
  std::optional<double> step_variance;
  // How much longer than its peers it was held in other operations in between, if that is known.
  Estimate waited;
  bool waited_is_known = false;
  // Seats whose slots in between include one that was never timed.
  std::vector<int> unseen_seats;
};

// For each seat, by slot. Empty for a seat with no peer, or no timed meeting.
[[nodiscard]] std::vector<std::vector<SlotEstimate>> estimate_slots(const Study& study,
                                                                    const Stages& stages,
                                                                    const SlotLog& slots);

}  // namespace nccltap::analysis
