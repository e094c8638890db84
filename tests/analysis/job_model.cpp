#include "tests/analysis/job_model.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

namespace nccltap::jobs {
namespace {

constexpr double kLatency = 12e3;
constexpr double kCall = 8e3;
constexpr double kKernelLaunches = 20e3;
// The first call on a communicator connects it, which takes each rank a different time.
constexpr double kLongestConnect = 200e6;

bool is_collective(const Happened& launch) {
  return kind_of(launch.plan->calls.front().op) == Kind::coll;
}

}  // namespace

Axis slow_axis(const JobPlan& plan) {
  return plan.tensor > 1 ? Axis::tensor : Axis::data;
}

JobModel::JobModel(const JobPlan& plan) : plan_(plan), dice_(plan.seed + 1), ranks_(plan.ranks()) {
  for (int stage = 0; stage < plan.pipeline; ++stage) {
    programs_.push_back(step_of(plan, stage * plan.tensor * plan.data));
  }
  for (int number = 0; Rank & rank : ranks_) {
    rank.number = number++;
    for (int axis = 0; axis < kAxes; ++axis) {
      rank.comms[axis] = membership(plan, rank.number, static_cast<Axis>(axis));
    }
    rank.program = &programs_[rank.comms.back().rank];
    rank.speed = 1 + dice_.between(-plan.speed_spread, plan.speed_spread);
  }
}

bool JobModel::run_step() {
  meetings_.clear();
  for (Rank& rank : ranks_) {
    begin_step(rank);
  }
  for (bool moved = true; moved;) {
    moved = false;
    for (Rank& rank : ranks_) {
      while (advance_overlapped(rank) || advance(rank)) {
        moved = true;
      }
    }
  }
  bool ended = true;
  for (Rank& rank : ranks_) {
    queue_the_rest(rank);
    ended = ended && std::ranges::all_of(
                         rank.step, [](const Happened& launch) { return launch.end != kNever; });
  }
  ++step_;
  return ended;
}

void JobModel::begin_step(Rank& rank) const {
  rank.host = std::max({rank.host, rank.gpu, rank.side_stream});
  rank.gpu = rank.host;
  rank.next = 0;
  rank.next_overlapped = 0;
  rank.step.clear();
  for (const PlannedLaunch& planned : *rank.program) {
    Happened launch{.plan = &planned, .sampled = false};
    for (std::size_t index = 0; index < planned.calls.size(); ++index) {
      const PlannedCall& call = planned.calls[index];
      launch.seqs.push_back(
          rank.next_seq[{static_cast<int>(planned.axis), static_cast<int>(call.op), call.peer}]++);
      const bool is_uneven = plan_.has_experts && planned.axis == Axis::tensor;
      const double part = is_uneven ? Dice(key_of(rank, launch, index)).between(0.5, 1.5) : 1;
      launch.counts.push_back(std::llround(part * static_cast<double>(call.count)));
      // Like the library's sampling, this picks the same operations on every rank.
      launch.sampled = launch.sampled || key_of(rank, launch, index) % plan_.sample == 0;
    }
    rank.step.push_back(std::move(launch));
  }
}

bool JobModel::strikes(const Rank& rank, std::size_t index, Fault fault) const {
  const bool is_due = plan_.is_chronic()
                          ? step_ >= plan_.step && (step_ - plan_.step) % plan_.every == 0
                          : step_ == plan_.step;
  return plan_.fault == fault && rank.number == plan_.culprit && is_due &&
         (plan_.position < 0 || std::cmp_equal(plan_.position, index));
}

double JobModel::delay_at(const Rank& rank, std::size_t index, Fault fault) const {
  if (!strikes(rank, index, fault)) {
    return 0;
  }
  if (plan_.hangs()) {
    return kNever;
  }
  return plan_.delay_ns / (plan_.position < 0 ? static_cast<double>(rank.step.size()) : 1);
}

void JobModel::call(Rank& rank, std::size_t index) {
  Happened& launch = rank.step[index];
  const auto delay = [&](Fault fault) { return delay_at(rank, index, fault); };
  // Skewed, as compute times are: never much quicker, and now and then slower.
  const double noise = plan_.jitter * (-std::log(1 - dice_.between(0, 1)) - 1);
  rank.host += delay(Fault::late_cpu) + delay(Fault::pause) + delay(Fault::never_calls) +
               delay(Fault::dies) + kKernelLaunches;
  rank.gpu = std::max(rank.gpu, rank.host) + delay(Fault::late_gpu) + delay(Fault::gpu_stuck) +
             (launch.plan->compute_ns * rank.speed * (1 + noise));
  if (plan_.host_waits) {
    rank.host = rank.gpu;
  }
  launch.called = rank.host;
  rank.host += kCall + delay(Fault::late_in_call) + delay(Fault::stuck_in_call) +
               (launch.seqs[0] == 0 ? dice_.between(0, kLongestConnect) : 0);
  launch.returned = rank.host;
  // On an idle stream the start event fires while the host is still inside the call.
  launch.ready = std::max(rank.gpu, launch.called);
  launch.extra_count = strikes(rank, index, Fault::mismatch) ? 8 : 0;
}

bool JobModel::advance(Rank& rank) {
  if (rank.next == rank.step.size() || rank.host == kNever) {
    return false;
  }
  Happened& launch = rank.step[rank.next];
  const bool joins = launch.plan->axis == Axis::world;
  if (joins && rank.next_overlapped < rank.next) {
    return false;
  }
  if (launch.called == kNever) {
    rank.gpu = joins ? std::max(rank.gpu, rank.side_stream) : rank.gpu;
    call(rank, rank.next);
  }
  if (!launch.plan->overlapped) {
    launch.start = launch.ready;
    if (!run(rank, launch, rank.has_arrived[0])) {
      return false;
    }
    rank.gpu = launch.end;
  }
  ++rank.next;
  return true;
}

bool JobModel::advance_overlapped(Rank& rank) {
  if (rank.next_overlapped == rank.next) {
    return false;
  }
  Happened& launch = rank.step[rank.next_overlapped];
  if (launch.plan->overlapped) {
    launch.start = std::max(launch.ready, rank.side_stream);
    if (!run(rank, launch, rank.has_arrived[1])) {
      return false;
    }
    rank.side_stream = launch.end;
  }
  ++rank.next_overlapped;
  return true;
}

// Whether it has ended.
bool JobModel::run(Rank& rank, Happened& launch, bool& has_arrived) {
  const auto index = static_cast<std::size_t>(&launch - rank.step.data());
  const double arrival = std::max(launch.start, launch.returned);
  if (arrival == kNever || strikes(rank, index, Fault::network_stuck)) {
    return false;
  }
  now_ = std::max(now_, arrival);
  const Membership& comm = rank.comms[static_cast<int>(launch.plan->axis)];
  const int members = is_collective(launch) ? comm.size : 2;
  for (std::size_t call = 0; call < launch.plan->calls.size() && !has_arrived; ++call) {
    Meeting& meeting = meetings_[key_of(rank, launch, call)];
    ++meeting.arrived;
    meeting.last = std::max(meeting.last, arrival);
  }
  double end = 0;
  for (std::size_t call = 0; call < launch.plan->calls.size() && end != kNever; ++call) {
    const Meeting& meeting = meetings_[key_of(rank, launch, call)];
    end = std::max(
        end, meeting.arrived < members ? kNever : meeting.last + transfer_ns(rank, launch, call));
  }
  has_arrived = end == kNever;
  if (has_arrived) {
    return false;
  }
  const double lag =
      plan_.steady_stagger ? static_cast<double>(comm.rank) / comm.size : dice_.between(0, 1);
  const bool is_small = launch.plan->axis == Axis::world;
  launch.end = end + (lag * (is_small ? 4e3 : plan_.stagger * transfer_ns(rank, launch, 0)));
  now_ = std::max(now_, launch.end);
  return true;
}

// A host that does not wait for its GPU goes on calling until the step's end.
void JobModel::queue_the_rest(Rank& rank) {
  for (std::size_t index = rank.next; index < rank.step.size() && !plan_.host_waits; ++index) {
    if (rank.step[index].called == kNever) {
      rank.gpu = kNever;
      call(rank, index);
    }
  }
}

double JobModel::transfer_ns(const Rank& rank, const Happened& launch, std::size_t call) const {
  const Axis axis = launch.plan->axis;
  const bool is_slow = plan_.fault == Fault::slow_group && axis == slow_axis(plan_) &&
                       rank.comms[static_cast<int>(axis)].id ==
                           ranks_[plan_.culprit].comms[static_cast<int>(axis)].id;
  const double bytes = 2 * static_cast<double>(launch.counts[call]);
  const double wobble = 1 + (0.05 * Dice(key_of(rank, launch, call)).between(0, 1));
  return (kLatency + (bytes / plan_.bytes_per_ns)) * wobble * (is_slow ? plan_.slowdown : 1);
}

std::uint64_t JobModel::key_of(const Rank& rank, const Happened& launch, std::size_t call) {
  const Membership& comm = rank.comms[static_cast<int>(launch.plan->axis)];
  const PlannedCall& planned = launch.plan->calls[call];
  std::uint64_t route = 0;
  if (planned.op == Op::send) {
    route = 1 + (comm.rank * comm.size) + planned.peer;
  } else if (planned.op == Op::recv) {
    route = 1 + (planned.peer * comm.size) + comm.rank;
  }
  return hash_combine(hash_combine(comm.id, route), launch.seqs[call]);
}

}  // namespace nccltap::jobs
