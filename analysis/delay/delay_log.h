#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "analysis/delay/handovers.h"
#include "analysis/delay/slot_log.h"
#include "analysis/delay/windows.h"
#include "analysis/finding.h"
#include "analysis/match/entry.h"
#include "analysis/run/scanned_job.h"
#include "analysis/run/stages.h"
#include "analysis/tables/lateness_map.h"

// How each member of a communicator compares with the others of its stage, over time. A *sync
// point* is a collective or an all-to-all, and a *period* is one step's worth of a communicator's
// sync points.
namespace nccltap::analysis {

// One sync point to which a member came late by its own doing.
struct LateArrival {
  double length = 0;
  // When it should have arrived, and the others' own time before that.
  double when = 0;
  double usual_own = 0;
  std::int64_t seq = 0;
  Op op = Op::other;
  Cause cause = Cause::unknown;
  // It was not late at the sync point, because it then waited less in a pipeline's bubble.
  bool hidden = false;
};

struct EndpointDelays {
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
  // Within periods after the first: the squares of the lateness's steps from sync point to sync
  // point, and of its distances from the period's mean.
  double squared_steps = 0;
  double squared_distances = 0;
  // What both together came to in the latest few periods.
  double usual_squares = 0;
  std::int64_t periods_with_squares = 0;
  Handovers handovers;
  // The sync points at which it came last, and another member had had nothing to do since the last.
  std::int64_t times_behind_queue = 0;

  void add_squares(double steps, double distances);
  [[nodiscard]] Cause main_cause() const;
  [[nodiscard]] static std::size_t class_of(double pause);
};

struct GroupDelays {
  std::vector<WindowSpan> spans;
  std::int64_t sync_points_per_period = 1;
  // Whether a period is known to be a step.
  bool periods_are_steps = false;
  // The rows name their steps, which then may differ in their number of sync points.
  bool steps_are_marked = false;
};

class DelayLog {
 public:
  DelayLog(const ScannedJob& job, const Stages& stages, SlotLog& slots, LatenessMap& map);

  // Different communicators may come at once.
  void add(const Match& match);
  // After the last match.
  void finish();

  [[nodiscard]] const EndpointDelays& of_endpoint(int endpoint) const {
    return endpoints_[endpoint];
  }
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
    // At the previous sync point: its lateness, and the part of that which was not its own doing.
    double previous = 0;
    double inherited = 0;
  };

  // A window is full at either.
  struct WindowSize {
    std::int64_t periods = 1;
    double length = std::numeric_limits<double>::infinity();
  };

  struct GroupProgress {
    std::int64_t sync_points = 0;
    std::int64_t known_sync_points = 0;
    double period_start = 0;
    double latest_end = 0;
    bool started = false;
    bool keeps_step = false;
    std::int64_t whole_steps = 0;
    // Where steps are marked, the sync points of this one so far, of the last, and of the longest.
    std::int64_t since_mark = 0;
    std::int64_t last_step = 0;
    std::int64_t longest_step = 0;
    WindowSize window;
  };

  void compare(const Match& match, const Stages::PeerSet& peer_set, bool own_is_known);
  void excuse_lateness(const Match& match, const Stages::PeerSet& peer_set);
  void weigh_cause(const Match& match, const Stages::PeerSet& peer_set, const Entry& last,
                   double lateness);
  void note_pauses(const Match& match, const Stages::PeerSet& peer_set,
                   const MedianOfOthers& arrivals, bool own_is_known);
  void keep_pause(int endpoint, const LateArrival& pause);
  void begin_step(int group);
  [[nodiscard]] bool period_is_full(int group) const;
  void abandon_period(int group);
  void end_period(int group);
  void log_period(int group);
  void log_peer_set(int group, const Stages::PeerSet& peer_set, bool is_first);
  [[nodiscard]] WindowSpan& open_window(int group);
  void make_room(int group);
  void join_windows(int group, const WindowJoins& joins);

  const ScannedJob& job_;
  const Stages& stages_;
  SlotLog& slots_;
  LatenessMap& map_;
  std::vector<EndpointDelays> endpoints_;
  std::vector<OpenPeriod> open_;
  std::vector<GroupDelays> groups_;
  std::vector<GroupProgress> progress_;
};

}  // namespace nccltap::analysis
