#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "analysis/entry.h"
#include "analysis/finding.h"
#include "analysis/handovers.h"
#include "analysis/lateness_map.h"
#include "analysis/slot_log.h"
#include "analysis/stages.h"
#include "analysis/study.h"
#include "analysis/windows.h"

// How each member of a communicator compares with the others of its stage, over time. A *meeting*
// is a collective or an all-to-all, and a *period* is one step's worth of a communicator's
// meetings.
namespace nccltap::analysis {

// One meeting to which a member came late by its own doing.
struct LateArrival {
  double length = 0;
  // When it should have arrived, and the others' own time before that.
  double when = 0;
  double usual_own = 0;
  std::int64_t seq = 0;
  Op op = Op::other;
  Cause cause = Cause::unknown;
  // It was not late at the meeting, because it then waited less in a pipeline's bubble.
  bool hidden = false;
};

struct SeatDelays {
  // Counts pauses by doublings of their length, from kShortestPause on.
  static constexpr std::size_t kPauseClasses = 20;
  static constexpr double kShortestPause = 2e6;

  std::vector<Window> windows;
  // The longest few.
  std::vector<LateArrival> pauses;
  std::array<std::uint32_t, kPauseClasses> pause_counts{};
  // The longest lateness that was not its own doing.
  LateArrival longest_inherited;
  // The weight of evidence for cpu_late, gpu_busy and inside_call.
  std::array<double, 3> causes{};
  // Within periods after the first: the squares of the lateness's steps from meeting to meeting,
  // and of its distances from the period's mean.
  double squared_steps = 0;
  double squared_distances = 0;
  // What both together came to in the latest few periods.
  double usual_squares = 0;
  std::int64_t periods_with_squares = 0;
  Handovers handovers;
  // The meetings at which it came last, and another member had had nothing to do since the last.
  std::int64_t times_behind_queue = 0;

  void add_squares(double steps, double distances);
  [[nodiscard]] Cause main_cause() const;
  [[nodiscard]] static std::size_t class_of(double pause);
};

struct GroupDelays {
  std::vector<Stretch> stretches;
  std::int64_t meetings_per_period = 1;
  // Whether a period is known to be a step.
  bool periods_are_steps = false;
  // The rows name their steps, which then may differ in their number of meetings.
  bool steps_are_marked = false;
};

class DelayLog {
 public:
  DelayLog(const Study& study, const Stages& stages, SlotLog& slots, LatenessMap& map);

  // Different communicators may come at once.
  void add(const Match& match);
  // After the last match.
  void finish();

  [[nodiscard]] const SeatDelays& of_seat(int seat) const { return seats_[seat]; }
  [[nodiscard]] const GroupDelays& of_group(int group) const { return groups_[group]; }

 private:
  // One member's sums over the period that is under way.
  struct OpenPeriod {
    double own = 0;
    double doubt = 0;
    double lateness = 0;
    double squared_lateness = 0;
    double squared_steps = 0;
    double peak = 0;
    // At the previous meeting: its lateness, and the part of that which was not its own doing.
    double previous = 0;
    double inherited = 0;
  };

  // A window is full at either.
  struct WindowSize {
    std::int64_t periods = 1;
    double length = std::numeric_limits<double>::infinity();
  };

  struct GroupProgress {
    std::int64_t meetings = 0;
    std::int64_t known_meetings = 0;
    double period_start = 0;
    double latest_end = 0;
    bool started = false;
    bool keeps_step = false;
    std::int64_t whole_steps = 0;
    // Where steps are marked, the meetings of this one so far, of the last, and of the longest.
    std::int64_t since_mark = 0;
    std::int64_t last_step = 0;
    std::int64_t longest_step = 0;
    WindowSize window;
  };

  void compare(const Match& match, const Stages::Cohort& cohort, bool own_is_known);
  void excuse_lateness(const Match& match, const Stages::Cohort& cohort);
  void weigh_cause(const Match& match, const Stages::Cohort& cohort, const Entry& last,
                   double lateness);
  void note_pauses(const Match& match, const Stages::Cohort& cohort, const MedianOfOthers& arrivals,
                   bool own_is_known);
  void keep_pause(int seat, const LateArrival& pause);
  void begin_step(int group);
  [[nodiscard]] bool period_is_full(int group) const;
  void abandon_period(int group);
  void end_period(int group);
  void log_period(int group);
  void log_cohort(int group, const Stages::Cohort& cohort, bool is_first);
  [[nodiscard]] Stretch& open_window(int group);
  void make_room(int group);
  void join_windows(int group, const WindowJoins& joins);

  const Study& study_;
  const Stages& stages_;
  SlotLog& slots_;
  LatenessMap& map_;
  std::vector<SeatDelays> seats_;
  std::vector<OpenPeriod> open_;
  std::vector<GroupDelays> groups_;
  std::vector<GroupProgress> progress_;
};

}  // namespace nccltap::analysis
