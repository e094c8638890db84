#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <unordered_map>
#include <vector>

#include "tests/analysis/job_plan.h"
#include "tests/analysis/job_program.h"

namespace nccltap::jobs {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

// One launch as it happened, in true nanoseconds since the job's start.
struct Happened {
  const PlannedLaunch* plan = nullptr;
  // Of each call.
  std::vector<std::int64_t> seqs;
  std::vector<std::int64_t> counts;
  std::int64_t extra_count = 0;
  bool sampled = true;
  double called = kNever;
  double returned = kNever;
  // When the compute stream got to it, when it reached the head of its stream, and when it ended.
  double ready = kNever;
  double start = kNever;
  double end = kNever;
  bool has_arrived = false;
  // From the start of the first to the end of the last of the host's waits since the launch before.
  double sync_start = kNever;
  double sync_end = kNever;
  // The time between those in which the host was in no wait.
  double sync_gaps = 0;
};

// The compute stream or the host waited for launches of this step, and all before on their streams.
struct Waited {
  std::vector<int> launches;
  JoinedBy by = JoinedBy::stream;
  // When the job asked, and when the compute stream had nothing else to do.
  double called = kNever;
  double reached = kNever;
};

// A discrete-event model: each rank has a host thread, a compute stream and streams for overlapped
// collectives, and an operation ends a transfer time after its last member arrives. All noise is a
// hash of where it falls, so a job has the same noise with and without its fault.
class JobModel {
 public:
  explicit JobModel(const JobPlan& plan);

  // False if the job hung in it.
  bool run_step();
  [[nodiscard]] const std::vector<Happened>& step_on(int rank) const { return ranks_[rank].step; }
  [[nodiscard]] const std::vector<Waited>& waits_on(int rank) const { return ranks_[rank].waits; }
  [[nodiscard]] bool has_collected(int rank) const { return ranks_[rank].gc_ns > 0; }
  // The latest moment at which anything has happened.
  [[nodiscard]] double now() const { return now_; }

 private:
  enum class Noise : std::uint8_t { speed, jitter, spell, garbage, connect, stagger };

  struct Meeting {
    int arrived = 0;
    double last = 0;
  };

  struct Stream {
    // No launch before this one is still to run on it.
    std::size_t next = 0;
    double idle_from = 0;
    // Its last launch, unless something has waited for that.
    int unjoined = kNoLaunch;
  };

  struct Rank {
    int number = 0;
    std::array<Membership, kAxes> comms;
    std::map<std::array<int, 3>, std::int64_t> next_seq;
    double speed = 1;
    std::vector<Happened> step;
    std::vector<Waited> waits;
    std::array<Stream, kLanes> streams;
    double host = 0;
    // The host's waits since its last launch.
    double sync_start = kNever;
    double sync_end = kNever;
    double sync_gaps = 0;
    // This step's collection of garbage.
    std::size_t gc_place = 0;
    double gc_ns = 0;

    Stream& stream(Lane lane) { return streams[static_cast<int>(lane)]; }
    Stream& compute() { return stream(Lane::compute); }
    void sync_until(double time);
  };

  void begin_step(Rank& rank) const;
  static void end_step(Rank& rank);
  bool advance(Rank& rank);
  bool advance_side(Rank& rank, Lane lane);
  void compute(Rank& rank, std::size_t index) const;
  void call(Rank& rank, std::size_t index) const;
  bool run(Rank& rank, std::size_t index);
  void queue_the_rest(Rank& rank) const;
  [[nodiscard]] Dice dice_for(Noise noise, int rank, std::size_t place) const;
  [[nodiscard]] double draw_jitter(Dice& dice) const;
  [[nodiscard]] double delay_at(const Rank& rank, std::size_t index, Fault fault) const;
  [[nodiscard]] bool strikes(const Rank& rank, std::size_t index, Fault fault) const;
  [[nodiscard]] double transfer_ns(const Rank& rank, const Happened& launch,
                                   std::size_t call) const;
  [[nodiscard]] static std::uint64_t key_of(const Rank& rank, const Happened& launch,
                                            std::size_t call);

  const JobPlan& plan_;
  std::vector<std::vector<PlannedLaunch>> programs_;
  std::vector<Rank> ranks_;
  std::unordered_map<std::uint64_t, Meeting> meetings_;
  int step_ = 0;
  // Who has the roaming slowness, and the step in which that moves on.
  int slow_rank_ = 0;
  int spell_end_ = 0;
  double now_ = 0;
};

// Whether the rank does in some step.
[[nodiscard]] bool collects_garbage(const JobPlan& plan, int rank);

// The communicator that a slow_group fault slows.
[[nodiscard]] Axis slow_axis(const JobPlan& plan);
// Whether other communicators do the same as that one.
[[nodiscard]] bool has_siblings(const JobPlan& plan);

struct TrueCost {
  // The mean step with the fault, and how much shorter it is without.
  double step_ns = 0;
  double ns = 0;

  [[nodiscard]] double share() const { return ns / step_ns; }
};

// Of a fault that slows the job, from two runs. It is over the steps since the fault set in, or
// else over all that are wholly on record but the first, which connects.
[[nodiscard]] TrueCost true_cost(const JobPlan& plan);

}  // namespace nccltap::jobs
