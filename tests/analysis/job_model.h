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
  // When its inputs were ready, when it reached the head of its stream, and when it ended.
  double ready = kNever;
  double start = kNever;
  double end = kNever;
};

// A discrete-event model: each rank has a host thread, a compute stream and a stream for
// overlapped collectives, and an operation ends a transfer time after its last member arrives.
class JobModel {
 public:
  explicit JobModel(const JobPlan& plan);

  // False if the job hung in it.
  bool run_step();
  [[nodiscard]] const std::vector<Happened>& step_on(int rank) const { return ranks_[rank].step; }
  // The latest moment at which anything has happened.
  [[nodiscard]] double now() const { return now_; }

 private:
  struct Meeting {
    int arrived = 0;
    double last = 0;
  };

  struct Rank {
    int number = 0;
    const std::vector<PlannedLaunch>* program = nullptr;
    std::array<Membership, kAxes> comms;
    std::map<std::array<int, 3>, std::int64_t> next_seq;
    double speed = 1;
    std::vector<Happened> step;
    // The next launch to call, and the next overlapped one to run.
    std::size_t next = 0;
    std::size_t next_overlapped = 0;
    std::array<bool, 2> has_arrived{};
    double host = 0;
    double gpu = 0;
    double side_stream = 0;
  };

  void begin_step(Rank& rank) const;
  bool advance(Rank& rank);
  bool advance_overlapped(Rank& rank);
  void call(Rank& rank, std::size_t index);
  bool run(Rank& rank, Happened& launch, bool& has_arrived);
  void queue_the_rest(Rank& rank);
  [[nodiscard]] double delay_at(const Rank& rank, std::size_t index, Fault fault) const;
  [[nodiscard]] bool strikes(const Rank& rank, std::size_t index, Fault fault) const;
  [[nodiscard]] double transfer_ns(const Rank& rank, const Happened& launch,
                                   std::size_t call) const;
  [[nodiscard]] static std::uint64_t key_of(const Rank& rank, const Happened& launch,
                                            std::size_t call);

  const JobPlan& plan_;
  Dice dice_;
  std::vector<std::vector<PlannedLaunch>> programs_;
  std::vector<Rank> ranks_;
  std::unordered_map<std::uint64_t, Meeting> meetings_;
  int step_ = 0;
  double now_ = 0;
};

// The communicator that a slow_group fault slows.
[[nodiscard]] Axis slow_axis(const JobPlan& plan);

}  // namespace nccltap::jobs
