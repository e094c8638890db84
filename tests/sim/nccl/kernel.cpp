#include "nccl/kernel.h"

#include <algorithm>
#include <cmath>

#include "core/faults.h"
#include "nccl/data.h"

namespace gpusim::nccl {
namespace {

bool is_slowed(const Task& task, const Communicator& comm) {
  const Fault& slow = settings().slow_group;
  if (!slow.strikes(comm.global_rank, comm.device().launches))
    return false;
  if (!task.is_collective())
    return slow.covers(comm.global_ranks[task.root]);
  return std::ranges::all_of(comm.global_ranks, [&](int rank) { return slow.covers(rank); });
}

Time stagger_of(const Step& step, const Communicator& comm) {
  const bool ends_together =
      step.task->is_collective() && step.task->bytes() < settings().stagger_min_bytes;
  if (settings().stagger == 0 || ends_together)
    return 0;
  return static_cast<Time>(mix(step.round, comm.rank) % (settings().stagger + 1));
}

// Collectives run one after another. Then all peers are served at once, each direction in order.
const Step* predecessor(const std::vector<Step>& earlier, const Task& task) {
  for (std::size_t index = earlier.size(); index > 0; --index) {
    const Step& step = earlier[index - 1];
    const Task& other = *step.task;
    const bool runs_beside = task.is_transfer() && other.is_transfer() &&
                             (task.function != other.function || task.root != other.root);
    if (!runs_beside)
      return &step;
  }
  return nullptr;
}

void settle(Step& step, Time all_arrived, Time end) {
  step.all_arrived = all_arrived;
  step.end = end;
  step.resolved = true;
  note_progress();
}

// With one rank, or imaginary peers, every contribution is a copy of this rank's.
void run_alone(Step& step, const Communicator& comm) {
  const Task& task = *step.task;
  const std::size_t size = input_bytes(task, comm.rank, comm.size);
  const bool fits = comm.size == 1 || size <= settings().data_limit;
  if (task.input && task.output && fits) {
    std::vector<std::byte> input(size);
    if (offer_input(task, comm.rank, comm.size, input))
      write_output(task, comm.rank, comm.size, [&](int) { return input.data(); });
  }
  settle(step, step.start, later_by(step.start, step.cost));
}

struct Seat {
  Rendezvous rendezvous;
  int number;
};

Seat seat_for(const Task& task, const Communicator& comm) {
  if (task.function == Function::send)
    return {comm.meeting->transfers(comm.rank, task.root), 0};
  if (task.function == Function::recv)
    return {comm.meeting->transfers(task.root, comm.rank), 1};
  return {comm.meeting->collectives(), comm.rank};
}

void arrive(Step& step, Communicator& comm) {
  const Task& task = *step.task;
  step.round = task.is_transfer() ? comm.rounds_with_peer[{task.function, task.root}]++
                                  : comm.collective_rounds++;
  const auto [rendezvous, seat] = seat_for(task, comm);
  const bool has_data = task.function != Function::recv &&
                        offer_input(task, comm.rank, comm.size, rendezvous.data(step.round, seat));
  rendezvous.arrive(step.round, seat, {step.start, step.cost, task.signature(), has_data});
}

void await_peers(Step& step, const Communicator& comm) {
  const Task& task = *step.task;
  const Rendezvous rendezvous = seat_for(task, comm).rendezvous;
  const std::optional<Outcome> outcome = rendezvous.outcome(step.round);
  if (!outcome)
    return;
  if (outcome->end != kNever) {
    write_output(task, comm.rank, comm.size, [&](int rank) -> const std::byte* {
      const int seat = task.is_transfer() ? 0 : rank;
      return rendezvous.has_data(step.round, seat) ? rendezvous.data(step.round, seat).data()
                                                   : nullptr;
    });
  }
  settle(step, outcome->all_arrived, later_by(outcome->end, stagger_of(step, comm)));
}

void send_signal(Step& step, const Communicator& comm) {
  settle(step, step.start, std::max(later_by(step.start, step.cost), now()));
  Signals& signals = comm.meeting->signals(comm.rank, step.task->root);
  signals.last = step.end;
  ++signals.count;
}

void expect_signals(const Step& step, Communicator& comm) {
  for (const SignalWait& wait : step.task->waits)
    comm.rounds_with_peer[{Function::wait_signal, wait.peer}] += wait.count;
}

void await_signals(Step& step, Communicator& comm) {
  Time end = step.start;
  for (const SignalWait& wait : step.task->waits) {
    const Signals& signals = comm.meeting->signals(wait.peer, comm.rank);
    if (signals.count < comm.rounds_with_peer[{Function::wait_signal, wait.peer}])
      return;
    end = std::max<Time>(end, signals.last);
  }
  settle(step, end, end);
}

void begin_step(Step& step, Communicator& comm) {
  const Task& task = *step.task;
  if (comm.has_phantom_peers || (comm.size == 1 && task.is_collective()))
    run_alone(step, comm);
  else if (task.function == Function::wait_signal)
    expect_signals(step, comm);
  else if (task.is_one_sided())
    send_signal(step, comm);
  else
    arrive(step, comm);
}

class Kernel : public Work {
 public:
  Kernel(LaunchPtr launch, OwnWaits waits)
      : launch_(std::move(launch)), comm_(*launch_->plan->comm), waits_(std::move(waits)) {}

  // Its context may end first, and nobody must wait for it then.
  ~Kernel() override {
    if (launch_->end == kNever)
      launch_->end = now();
  }

  Time start_from(Time head) const override {
    for (const MarkPtr& mark : waits_)
      head = std::max(head, mark ? mark->at : 0);
    return head;
  }

  Time run(Time head, Time horizon) override {
    const Time start = start_from(head);
    Time end = kNever;
    if (start <= horizon)
      end = comm_.interrupted() ? give_up(start) : run_steps(start, horizon);
    if (end <= horizon)
      launch_->end = end;
    update_records(head);
    return end;
  }

 private:
  Time run_steps(Time start, Time horizon) {
    Time end = start;
    for (Step& step : launch_->steps) {
      const Time ready = step.follows ? step.follows->end : start;
      if (step.start == kNever && ready <= horizon) {
        step.start = ready;
        if (!launch_->hangs)
          begin_step(step, comm_);
      }
      if (step.start != kNever && !step.resolved && !launch_->hangs)
        step.task->is_one_sided() ? await_signals(step, comm_) : await_peers(step, comm_);
      end = std::max(end, step.end);
    }
    return end;
  }

  Time give_up(Time start) {
    const Time deadline = std::max(start, *comm_.interrupted_at);
    Time end = start;
    for (Step& step : launch_->steps) {
      if (step.record)
        step.record->aborted = step.end > deadline;
      step.start = std::min(step.start, deadline);
      step.end = std::min(step.end, deadline);
      end = std::max(end, step.end);
    }
    return end;
  }

  void update_records(Time head) const {
    for (const Step& step : launch_->steps) {
      if (!step.record)
        continue;
      OpTimes& times = step.record->times;
      times = {times.called,     times.enqueued, head,        step.start,
               step.all_arrived, step.end,       launch_->end};
      op_changed(step.record);
    }
  }

  LaunchPtr launch_;
  Communicator& comm_;
  OwnWaits waits_;
};

OpRecordPtr queued_record(const Task& task, std::int64_t launch, int replay) {
  if (!task.record)
    return nullptr;
  OpRecordPtr record = replay > 0 ? add_op(*task.record) : task.record;
  record->state = OpState::queued;
  record->launch = launch;
  record->replay = replay;
  record->times.enqueued = now();
  op_changed(record);
  return record;
}

}  // namespace

LaunchPtr begin_launch(const PlanPtr& plan, int replay) {
  Device& device = plan->comm->device();
  auto launch = std::make_shared<Launch>();
  launch->plan = plan;
  launch->hangs = strikes_next_launch(settings().hang, device);
  launch->overruns_ring = strikes_next_launch(settings().ring_overrun, device);
  launch->steps.reserve(plan->tasks.size());  // Steps point to each other.
  for (const Task& task : plan->tasks) {
    launch->steps.push_back({.task = &task,
                             .follows = predecessor(launch->steps, task),
                             .cost = cost_of(task, *plan->comm),
                             .record = queued_record(task, device.launches, replay)});
  }
  ++device.launches;
  return launch;
}

Command kernel_for(LaunchPtr launch, OwnWaits waits) {
  return {.work = std::make_unique<Kernel>(std::move(launch), std::move(waits)),
          .queue_use = QueueUse::holds};
}

Time cost_of(const Task& task, const Communicator& comm) {
  const double transfer = task.bus_bytes(comm.size) / settings().bandwidth_gbs;
  const double factor = is_slowed(task, comm) ? settings().slow_group.factor : 1;
  const double cost = (static_cast<double>(settings().latency) + transfer) * factor;
  return cost < static_cast<double>(kNever) ? std::llround(cost) : kNever;
}

}  // namespace gpusim::nccl
