#include "tests/analysis/job_model.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>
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

// As docs/timing.md says of sampling.
bool is_in_stretch(std::int64_t seq, std::int64_t one_in) {
  int bits = 0;
  for (std::int64_t rest = seq / one_in; rest > 0; rest /= 2) {
    ++bits;
  }
  const std::int64_t length = std::int64_t{1}
                              << std::clamp(std::min(bits - 2, 3 * bits / 4), 0, 10);
  return seq % (length * one_in) < length;
}

double mean_step_from(const JobPlan& plan, int first) {
  JobModel model(plan);
  double began = 0;
  for (int step = 0; step < plan.steps; ++step) {
    began = step == first ? model.now() : began;
    model.run_step();
  }
  return (model.now() - began) / (plan.steps - first);
}

}  // namespace

Axis slow_axis(const JobPlan& plan) {
  return plan.tensor > 1 ? Axis::tensor : Axis::data;
}

bool has_siblings(const JobPlan& plan) {
  return membership(plan, 0, slow_axis(plan)).size < plan.ranks();
}

bool collects_garbage(const JobPlan& plan, int rank) {
  JobModel model(plan);
  for (int step = 0; step < plan.steps; ++step) {
    model.run_step();
    if (model.has_collected(rank)) {
      return true;
    }
  }
  return false;
}

TrueCost true_cost(const JobPlan& plan) {
  const int first = std::max({1, plan.rotated_steps, plan.sets_in() ? plan.step : 0});
  JobPlan mended = plan;
  mended.fault = Fault::none;
  const double step_ns = mean_step_from(plan, first);
  return {.step_ns = step_ns, .ns = step_ns - mean_step_from(mended, first)};
}

JobModel::JobModel(const JobPlan& plan) : plan_(plan), ranks_(plan.ranks()) {
  for (int stage = 0; stage < plan.pipeline; ++stage) {
    programs_.push_back(step_of(plan, stage * plan.tensor * plan.data));
  }
  for (int number = 0; Rank & rank : ranks_) {
    rank.number = number++;
    for (int axis = 0; axis < kAxes; ++axis) {
      rank.comms[axis] = membership(plan, rank.number, static_cast<Axis>(axis));
    }
    for (const PlannedLaunch& planned :
         programs_[rank.comms[static_cast<int>(Axis::pipeline)].rank]) {
      rank.step.push_back({.plan = &planned});
    }
    rank.speed = 1 + (plan.speed_spread * dice_for(Noise::speed, rank.number, 0).between(-1, 1));
  }
}

bool JobModel::run_step() {
  meetings_.clear();
  if (step_ == spell_end_) {
    Dice dice = dice_for(Noise::spell, 0, 0);
    slow_rank_ = dice.below(plan_.ranks());
    spell_end_ += 1 + dice.below(3);
  }
  for (Rank& rank : ranks_) {
    begin_step(rank);
  }
  for (bool moved = true; moved;) {
    moved = false;
    for (Rank& rank : ranks_) {
      while (advance(rank) || advance_side(rank, Lane::gradients) ||
             advance_side(rank, Lane::weights) || advance_side(rank, Lane::copies)) {
        moved = true;
      }
    }
  }
  bool ended = true;
  for (Rank& rank : ranks_) {
    queue_the_rest(rank);
    end_step(rank);
    ended = ended && std::ranges::all_of(
                         rank.step, [](const Happened& launch) { return launch.end != kNever; });
  }
  ++step_;
  return ended;
}

Dice JobModel::dice_for(Noise noise, int rank, std::size_t place) const {
  const std::uint64_t kind = hash_combine(plan_.seed + 1, static_cast<std::uint64_t>(noise));
  return Dice(hash_combine(hash_combine(hash_combine(kind, rank), step_), place));
}

// Skewed, as compute times are: never much quicker, and now and then slower.
double JobModel::draw_jitter(Dice& dice) const {
  const double rarity = 1 / (1 - dice.between(0, 1));
  if (!plan_.has_heavy_tail) {
    return plan_.jitter * (std::log(rarity) - 1);
  }
  // Pareto's law with the exponent 3. Further out, a delay would be a fault of its own.
  constexpr double kMean = 1.5;
  constexpr double kDeviation = std::numbers::sqrt3 / 2;
  constexpr double kMostDeviations = 10;
  return plan_.jitter * std::min((std::cbrt(rarity) - kMean) / kDeviation, kMostDeviations);
}

void JobModel::Rank::sync_until(double time) {
  sync_gaps += sync_end < host ? host - sync_end : 0;
  sync_start = std::min(sync_start, host);
  host = std::max(host, time);
  sync_end = host;
}

void JobModel::begin_step(Rank& rank) const {
  rank.streams.fill({.idle_from = rank.host});
  rank.waits.clear();
  Dice dice = dice_for(Noise::garbage, rank.number, 0);
  rank.gc_ns = dice.chance(plan_.gc_chance) ? plan_.gc_ns * dice.between(0.5, 1.5) : 0;
  rank.gc_place = dice.below(static_cast<int>(rank.step.size()));
  for (Happened& launch : rank.step) {
    const PlannedLaunch& planned = *launch.plan;
    launch = {.plan = &planned,
              .seqs = std::move(launch.seqs),
              .counts = std::move(launch.counts),
              .sampled = false};
    launch.seqs.resize(planned.calls.size());
    launch.counts.resize(planned.calls.size());
    for (std::size_t index = 0; index < planned.calls.size(); ++index) {
      const PlannedCall& call = planned.calls[index];
      const int series = is_collective(launch) ? -1 : static_cast<int>(call.op);
      launch.seqs[index] = rank.next_seq[{static_cast<int>(planned.axis), series, call.peer}]++;
      const bool is_uneven = plan_.has_experts && planned.axis == Axis::tensor;
      const double part = is_uneven ? Dice(key_of(rank, launch, index)).between(0.5, 1.5) : 1;
      launch.counts[index] = std::llround(part * static_cast<double>(call.count));
      launch.sampled = launch.sampled || is_in_stretch(launch.seqs[index], plan_.sample);
    }
  }
}

// The host waits for the whole device.
void JobModel::end_step(Rank& rank) {
  Waited wait{.by = JoinedBy::host,
              .called = rank.host,
              .reached = std::max(rank.host, rank.compute().idle_from)};
  double idle_from = wait.reached;
  for (const Stream& stream : rank.streams) {
    if (stream.unjoined != kNoLaunch) {
      wait.launches.push_back(stream.unjoined);
      idle_from = std::max(idle_from, rank.step[stream.unjoined].end);
    }
  }
  if (!wait.launches.empty()) {
    rank.waits.push_back(std::move(wait));
  }
  rank.sync_until(idle_from);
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

// Gives the compute stream the work that comes before a launch.
void JobModel::compute(Rank& rank, std::size_t index) const {
  const std::vector<PlannedWork>& works = rank.step[index].plan->work;
  const PlannedWork& longest = *std::ranges::max_element(works, {}, &PlannedWork::ns);
  const double pace = rank.speed * (1 + (rank.number == slow_rank_ ? plan_.roaming_slowness : 0));
  Dice dice = dice_for(Noise::jitter, rank.number, index);
  double& gpu = rank.compute().idle_from;
  gpu = std::max(gpu, rank.host);
  for (const PlannedWork& work : works) {
    if (!work.awaited.empty()) {
      rank.waits.push_back({.launches = work.awaited, .called = rank.host, .reached = gpu});
    }
    for (const int awaited : work.awaited) {
      int& unjoined = rank.stream(rank.step[awaited].plan->lane).unjoined;
      unjoined = unjoined == awaited ? kNoLaunch : unjoined;
      gpu = std::max(gpu, rank.step[awaited].end);
    }
    gpu += work.ns > 0 ? work.ns * pace * (1 + draw_jitter(dice)) : 0;
    if (&work == &longest) {
      gpu += delay_at(rank, index, Fault::late_gpu) + delay_at(rank, index, Fault::gpu_stuck);
    }
  }
}

void JobModel::call(Rank& rank, std::size_t index) const {
  Happened& launch = rank.step[index];
  const auto delay = [&](Fault fault) { return delay_at(rank, index, fault); };
  rank.host += delay(Fault::late_cpu) + delay(Fault::pause) + delay(Fault::never_calls) +
               delay(Fault::dies) + (index == rank.gc_place ? rank.gc_ns : 0) + kKernelLaunches;
  compute(rank, index);
  if (plan_.host_waits) {
    rank.sync_until(rank.compute().idle_from);
  }
  launch.sync_start = std::exchange(rank.sync_start, kNever);
  launch.sync_end = std::exchange(rank.sync_end, kNever);
  launch.sync_gaps = std::exchange(rank.sync_gaps, 0);
  launch.called = rank.host;
  rank.host += kCall + delay(Fault::late_in_call) + delay(Fault::stuck_in_call);
  if (launch.seqs[0] == 0) {
    rank.host += dice_for(Noise::connect, rank.number, index).between(0, kLongestConnect);
  }
  launch.returned = rank.host;
  // On an idle stream the start event fires while the host is still inside the call.
  launch.ready = std::max(rank.compute().idle_from, launch.called);
  launch.extra_count = strikes(rank, index, Fault::mismatch) ? 8 : 0;
  if (launch.plan->lane != Lane::compute) {
    rank.stream(launch.plan->lane).unjoined = static_cast<int>(index);
  }
}

// Moves the host and the compute stream past one launch, if they can go on.
bool JobModel::advance(Rank& rank) {
  Stream& stream = rank.compute();
  if (stream.next == rank.step.size() || rank.host == kNever) {
    return false;
  }
  Happened& launch = rank.step[stream.next];
  if (launch.called == kNever) {
    const auto is_open = [&](int awaited) { return rank.step[awaited].end == kNever; };
    if (std::ranges::any_of(launch.plan->work, [&](const PlannedWork& work) {
          return std::ranges::any_of(work.awaited, is_open);
        })) {
      return false;
    }
    call(rank, stream.next);
  }
  if (launch.plan->lane == Lane::compute) {
    launch.start = launch.ready;
    const bool has_ended = run(rank, stream.next);
    stream.idle_from = launch.end;
    if (!has_ended) {
      return false;
    }
  }
  ++stream.next;
  return true;
}

bool JobModel::advance_side(Rank& rank, Lane lane) {
  Stream& stream = rank.stream(lane);
  while (stream.next < rank.compute().next && rank.step[stream.next].plan->lane != lane) {
    ++stream.next;
  }
  if (stream.next == rank.compute().next) {
    return false;
  }
  Happened& launch = rank.step[stream.next];
  const int after = launch.plan->after;
  launch.start = std::max(
      {launch.called, stream.idle_from, after == kNoLaunch ? launch.ready : rank.step[after].end});
  if (!run(rank, stream.next)) {
    return false;
  }
  stream.idle_from = launch.end;
  ++stream.next;
  return true;
}

// Whether it has ended.
bool JobModel::run(Rank& rank, std::size_t index) {
  Happened& launch = rank.step[index];
  const int follows = launch.plan->follows;
  const double arrival =
      std::max({launch.start, launch.returned, follows == kNoLaunch ? 0 : rank.step[follows].end});
  if (arrival == kNever || strikes(rank, index, Fault::network_stuck)) {
    return false;
  }
  now_ = std::max(now_, arrival);
  const Membership& comm = rank.comms[static_cast<int>(launch.plan->axis)];
  const int members = is_collective(launch) ? comm.size : 2;
  for (std::size_t call = 0; call < launch.plan->calls.size() && !launch.has_arrived; ++call) {
    Meeting& meeting = meetings_[key_of(rank, launch, call)];
    ++meeting.arrived;
    meeting.last = std::max(meeting.last, arrival);
  }
  launch.has_arrived = true;
  double end = 0;
  for (std::size_t call = 0; call < launch.plan->calls.size() && end != kNever; ++call) {
    const Meeting& meeting = meetings_[key_of(rank, launch, call)];
    end = std::max(
        end, meeting.arrived < members ? kNever : meeting.last + transfer_ns(rank, launch, call));
  }
  if (end == kNever) {
    return false;
  }
  const double lag = plan_.steady_stagger
                         ? static_cast<double>(comm.rank) / comm.size
                         : dice_for(Noise::stagger, rank.number, index).between(0, 1);
  const bool is_small = launch.plan->axis == Axis::world;
  launch.end = end + (lag * (is_small ? 4e3 : plan_.stagger * transfer_ns(rank, launch, 0)));
  now_ = std::max(now_, launch.end);
  return true;
}

// In a hang, a host goes on calling until it waits for its GPU.
void JobModel::queue_the_rest(Rank& rank) const {
  for (std::size_t index = rank.compute().next; index < rank.step.size(); ++index) {
    if (rank.step[index].called == kNever) {
      call(rank, index);
    }
  }
}

double JobModel::transfer_ns(const Rank& rank, const Happened& launch, std::size_t call) const {
  const Axis axis = launch.plan->axis;
  const Membership& comm = rank.comms[static_cast<int>(axis)];
  const bool is_slow = plan_.fault == Fault::slow_group && step_ >= plan_.step &&
                       axis == slow_axis(plan_) &&
                       comm.id == ranks_[plan_.culprit].comms[static_cast<int>(axis)].id;
  const Op op = launch.plan->calls[call].op;
  const int parts = op == Op::all_gather || op == Op::reduce_scatter ? comm.size : 1;
  const double bytes = 2 * static_cast<double>(launch.counts[call] * parts);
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
