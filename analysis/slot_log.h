#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/arithmetic.h"
#include "analysis/entry.h"
#include "analysis/entry_maker.h"
#include "analysis/stages.h"
#include "analysis/study.h"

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
  int seat = kNobody;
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
  bool is_meeting = false;

  [[nodiscard]] bool has_steady_previous() const { return majority * 10 >= launches * 8; }
};

// How a meeting's slot compares with the median of the other members.
struct SlotLateness {
  // At the arrival: straight after another meeting of the same ranks, and after anything else.
  Moments direct;
  Moments indirect;
  Moments at_end;
  // Where the meeting before was timed too: the change in lateness since that one.
  Moments steps;
  // The slot that this is on the cohort's first member, or -1 if it was never timed.
  int shared_slot = -1;
};

class SlotLog {
 public:
  explicit SlotLog(const Study& study);

  // Only if some rank timed a part of its launches.
  [[nodiscard]] bool is_needed() const { return needed_; }

  // For the first row of each launch. Different ranks may come at once,
  void add_launch(const RowContext& context);
  // and so may different communicators.
  void add_meeting(const Match& match, const Stages::Cohort& cohort, const MedianOfOthers& arrivals,
                   const MedianOfOthers& ends);

  [[nodiscard]] const std::vector<SlotLaunches>& launches_of(int seat) const {
    return launches_[seat];
  }
  [[nodiscard]] const std::vector<SlotLateness>& lateness_of(int seat) const {
    return lateness_[seat];
  }

 private:
  struct TimedMeeting {
    std::optional<std::int64_t> seq;
    double lateness = 0;
  };

  bool needed_ = false;
  std::vector<std::vector<SlotLaunches>> launches_;
  std::vector<std::vector<SlotLateness>> lateness_;
  // Each rank's latest launch.
  std::vector<SlotId> latest_;
  // Each seat's latest.
  std::vector<TimedMeeting> timed_;
};

}  // namespace nccltap::analysis
