#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/match/entry.h"
#include "analysis/match/entry_maker.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/scanned_job.h"
#include "analysis/run/stages.h"

// Under sampling, neighbouring launches are seldom both timed, so no single step can be followed.
// But steps repeat: a *slot* is one launch's place in the step, and the means of all slots add up
// to an average step.
namespace nccltap::analysis {

// A running mean and variance.
struct Moments {
  double mean = 0;
  double squares = 0;
  float count = 0;
  float least = 0;
  float most = 0;

  void add(float value);
  [[nodiscard]] double variance() const { return count > 1 ? squares / (count - 1) : 0; }
  // Without one sample that lies far from all the others, such as a wait for a peer's set-up.
  [[nodiscard]] Moments without_outlier() const;
};

struct SlotId {
  int endpoint = kNobody;
  int slot = 0;

  bool operator==(const SlotId&) const = default;
};

// What a rank knows of a slot by itself.
struct SlotLaunches {
  Moments length;
  // The slot that usually comes before it, by majority vote.
  SlotId previous;
  std::int32_t majority = 0;
  std::int32_t launches = 0;
  bool is_sync_point = false;

  [[nodiscard]] bool has_steady_previous() const { return majority * 10 >= launches * 8; }
};

// How a sync point's slot compares with the median of the other members.
struct SlotLateness {
  // At the arrival: straight after another sync point of the same ranks, and after anything else.
  Moments direct;
  Moments indirect;
  Moments at_end;
  // Where the sync point before was timed too: the change in lateness since that one.
  Moments steps;
  // The slot that this is on the peer set's first member, or -1 if it was never timed.
  int shared_slot = -1;
};

class SlotLog {
 public:
  explicit SlotLog(const ScannedJob& job);

  // Only if some rank timed a part of its launches.
  [[nodiscard]] bool is_needed() const { return needed_; }

  // For the first row of each launch. Different ranks may come at once,
  void add_launch(const RowContext& context);
  // and so may different communicators.
  void add_sync_point(const Match& match, const Stages::PeerSet& peer_set,
                      const MedianOfOthers& arrivals, const MedianOfOthers& ends);

  [[nodiscard]] const std::vector<SlotLaunches>& launches_of(int endpoint) const {
    return launches_[endpoint];
  }
  [[nodiscard]] const std::vector<SlotLateness>& lateness_of(int endpoint) const {
    return lateness_[endpoint];
  }

 private:
  struct TimedSyncPoint {
    std::optional<std::int64_t> seq;
    double lateness = 0;
  };

  bool needed_ = false;
  std::vector<std::vector<SlotLaunches>> launches_;
  std::vector<std::vector<SlotLateness>> lateness_;
  // Each rank's latest launch.
  std::vector<SlotId> latest_;
  // Each endpoint's latest.
  std::vector<TimedSyncPoint> timed_;
};

}  // namespace nccltap::analysis
