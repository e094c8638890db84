#pragma once

#include <optional>
#include <vector>

#include "analysis/delay/slot_log.h"
#include "analysis/run/scanned_job.h"
#include "analysis/run/stages.h"

namespace nccltap::analysis {

// A mean, with the square of its standard error.
struct MeanEstimate {
  double value = 0;
  double variance = 0;

  MeanEstimate& operator+=(const MeanEstimate& other) {
    value += other.value;
    variance += other.variance;
    return *this;
  }
  MeanEstimate& operator-=(const MeanEstimate& other) {
    return *this += {-other.value, other.variance};
  }
};

// What a member does on average between one sync point and the next, measured from its peers.
struct SlotEstimate {
  // The timed sync points. With none, only `waited` is known.
  double samples = 0;
  // The lateness at this sync point, less that with which it left the previous one.
  MeanEstimate fell_behind;
  // The variance of one sync point's lateness, as is usual in this role.
  double noise = 0;
  // The variance of its change since the sync point before, likewise, if both were ever timed.
  std::optional<double> step_variance;
  // How much longer than its peers it was held in other operations in between, if that is known.
  MeanEstimate waited;
  bool waited_is_known = false;
  // Endpoints whose slots in between include one that was never timed.
  std::vector<int> unseen_endpoints;
};

// For each endpoint, by slot. Empty for an endpoint with no peer, or no timed sync point.
[[nodiscard]] std::vector<std::vector<SlotEstimate>> estimate_slots(const ScannedJob& job,
                                                                    const Stages& stages,
                                                                    const SlotLog& slots);

}  // namespace nccltap::analysis
