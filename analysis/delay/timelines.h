#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "analysis/delay/step_sample.h"
#include "analysis/match/entry.h"
#include "analysis/match/step_cutter.h"

namespace nccltap::analysis::delay {

// Times are as in an Entry. This one is before all others.
inline constexpr double kUnseen = -std::numeric_limits<double>::infinity();

// What a launch waited for and what waited for it, as docs/waits.md has it.
struct LaunchWaits {
  double fork_call = kUnseen;
  double fork = kUnseen;
  double join_call = kUnseen;
  double join = kUnseen;
  // The host's waits since the previous launch, taken as one.
  double sync_start = kUnseen;
  double sync_end = kUnseen;
  // The last to end of the launches on other streams that it waited for.
  int after = kNobody;
};

struct Launch {
  std::int64_t id = 0;
  std::int64_t seq = 0;
  double called = kUnseen;
  double returned = kUnseen;
  double arrival = 0;
  double end = 0;
  // The latest arrival of the members that it waited for, itself included.
  double met = 0;
  // Compute stood still for it this long, up to its end.
  float exposed = 0;
  // Just before it, the rank waited this long in an operation that has no rows. Until the graph is
  // built, its times are those at which that waiting began.
  float unseen_wait = 0;
  // How far its times may be off: against its host's, and against its peers'.
  float uncertainty = 0;
  float error = 0;
  // Of all its calls, in the larger direction.
  float bytes = 0;
  int calls = 0;
  // Of the first, as its process numbers them.
  int stack = kNobody;
  std::uint32_t stream = 0;
  int group = 0;
  // An index into Timeline::waits.
  int waits = kNobody;
  // Where waits are inferred: the last to end of those that compute waited for before this one.
  int joins = kNobody;
  // Its arrival in the graph. Its end is the node after.
  int node = 0;
  Op op = Op::other;
  JoinedBy joined_by = JoinedBy::none;
  // Launches before it are missing.
  bool is_after_break : 1 = false;
  bool is_polled : 1 = false;
  // Polling gave it no length. Its peers on the same host may show when it ended at the earliest.
  bool is_too_short : 1 = false;
  bool ends_with_peers : 1 = false;
  bool is_transfer : 1 = false;
  bool is_on_default_stream : 1 = false;
  bool is_replay : 1 = false;
  // Its time holds a graph's kernels, or waiting for a rank without a file.
  bool is_opaque : 1 = false;
  bool is_matched : 1 = false;
  bool follows_unseen_meeting : 1 = false;

  // Events are all off by the same, which changes no gap between them.
  [[nodiscard]] float doubt() const { return is_polled ? uncertainty : 0; }
};

// The kept launches of one step of one rank.
struct RankStep : CutStep {
  int rank = 0;
  int first = 0;
  int count = 0;
  // The first one's. Steps with the same calls in the same stage have the same places.
  int position = 0;
  int place = kNobody;
  // Its length, less the time that compute stood still for NCCL.
  double own = 0;
  // How far that may be off: by polling, and by launches whose joins are inferred.
  double doubt = 0;
  // Where they are inferred, its waiting in collectives, which may have been taken for work.
  double unsure_wait = 0;
  // As between several streams, or in a ring. A rank that waits for others then has no excess.
  bool has_unsure_joins = false;
  // The part of its own time in which the GPU had done all that its host had asked for.
  double idle = 0;
  // How many of the run's steps it stands for; 0 if it is not judged.
  double weight = 0;
  // An index into Model::cohorts, if it has peers.
  int cohort = kNobody;
  // Its own time beyond the median of its peers, or with none, of the rank's other such steps.
  double excess = 0;
};

// The points that a rank reaches by its own work, for one launch.
enum class Point : std::uint8_t {
  // On the host.
  sync_call,
  fork_call,
  call,
  join_call,
  returned,
  // On the GPU.
  sync,
  fork,
  arrival,
  join,
};
inline constexpr int kPoints = static_cast<int>(Point::join) + 1;

// The time from a node's latest predecessor to the node: the rank's own work.
struct Gap {
  // The launch's place and the point: the same in every such step of every peer.
  int key = 0;
  float length = 0;
  int node = 0;
  // An index into Timeline::steps.
  int step = 0;

  [[nodiscard]] int place() const { return key / kPoints; }
  [[nodiscard]] Point point() const { return static_cast<Point>(key % kPoints); }
  [[nodiscard]] bool is_on_gpu() const { return point() > Point::returned; }
  auto operator<=>(const Gap&) const = default;
};

struct Timeline {
  std::vector<Launch> launches;
  std::vector<LaunchWaits> waits;
  std::vector<RankStep> steps;
  // The GPU starts the kernels of all its streams in the order of their calls.
  bool has_one_queue = false;
  // Found with the graph.
  std::vector<Gap> gaps;
};

// The launches of many operations, each ended by its last member.
struct Meetings {
  struct Member {
    int rank = 0;
    int launch = 0;
    // By how much its arrival was moved back, for having come after its peers had finished.
    double returned_late = 0;
  };

  std::vector<Member> members;
  std::vector<std::size_t> ends;
};

// Ranks waited for each other in an operation that has no rows.
struct UnseenMeeting {
  struct Member {
    int rank = 0;
    int launch = 0;
    double waited = 0;
  };

  // The launches that began when it ended, and of the other ranks, the last that ended before.
  std::vector<Member> released;
  std::vector<Member> passed;
};

// What the second pass keeps for the model.
struct KeptRun {
  const StepSample& sample;
  // By rank.
  std::vector<Timeline> timelines;
  std::vector<Meetings> meetings;
  std::vector<UnseenMeeting> unseen_meetings;
};

// Keeps the launches in the sample's windows. Different ranks and communicators may come at once.
class Timelines {
 public:
  Timelines(const ScannedJob& job, const Stages& stages, StepSample& sample);

  void add_row(const Row& row, const RowContext& context);
  void add_entries(std::span<const Entry> entries);
  void add_match(int worker, const Match& match);
  [[nodiscard]] KeptRun finish();

 private:
  // From this launch of the rank on, so many were kept in a row.
  struct KeptRange {
    std::int64_t from = 0;
    int first = 0;
    int count = 0;
  };

  struct Follower {
    StepCutter cutter;
    std::size_t window = 0;
    int gaps = 0;
    bool is_keeping = false;
    bool kept_latest = false;
    // By the latest launch.
    float sent = 0;
    float received = 0;
    RankStep step;
    std::vector<KeptRange> ranges;
  };

  void end_together(const Match& match);
  void end_step(int rank, const CutStep& step);
  void keep(const Row& row, const RowContext& context, bool is_after_break);
  [[nodiscard]] Meetings::Member member_of(const Entry& entry) const;

  const ScannedJob& job_;
  StepSample& sample_;
  KeptRun run_;
  std::vector<Follower> followers_;
  // By worker: for each step, whether an operation in it lacks a member's times.
  std::vector<std::vector<bool>> blind_;
};

}  // namespace nccltap::analysis::delay
