#include "nccl/launch.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "core/event.h"
#include "core/faults.h"
#include "nccl/kernel.h"
#include "nccl/nccl_call.h"
#include "nccl/profiler.h"
#include "nccl/vendor.h"

namespace gpusim::nccl {
namespace {

std::pair<Function, int> connection_of(const Task& task) {
  return {task.function, task.is_collective() ? 0 : task.root};
}

// NCCL sorts by size into bins: four to each power of two, counted in KiB, up to 1 GiB.
std::size_t size_bin(const Task& task, int ranks) {
  const std::size_t kib = std::min<std::size_t>(task.traffic(ranks), 1 << 30) >> 10;
  const int dropped_bits = std::max(static_cast<int>(std::bit_width(kib)) - 3, 0);
  return kib >> dropped_bits << dropped_bits;
}

enum class Stage { one_sided, collectives, collectives_of_transfers, transfers };

Stage stage_of(const Task& task) {
  if (task.is_collective())
    return task.has_own_kernel() ? Stage::collectives : Stage::collectives_of_transfers;
  return task.is_transfer() ? Stage::transfers : Stage::one_sided;
}

// Collectives of one kind stay together, smallest first, and the kind with the largest member
// leads.
void sort_for_kernel(std::vector<Task>& tasks, int ranks) {
  std::ranges::stable_sort(tasks, {}, stage_of);
  const auto first = std::ranges::lower_bound(tasks, Stage::collectives, {}, stage_of);
  const auto last = std::ranges::upper_bound(tasks, Stage::collectives, {}, stage_of);
  std::stable_sort(first, last, [&](const Task& left, const Task& right) {
    return size_bin(left, ranks) < size_bin(right, ranks);
  });
  for (auto rest = first; rest != last;) {
    const auto kind_of = [](const Task& task) {
      return std::tuple(task.function, task.op, task.type);
    };
    const auto kind = kind_of(*std::prev(last));
    rest =
        std::stable_partition(rest, last, [&](const Task& task) { return kind_of(task) == kind; });
  }
}

void check_transfers_to_self(const Batch& batch) {
  const auto count = [&](Function function) {
    return std::ranges::count_if(batch.tasks, [&](const Task& task) {
      return task.function == function && task.root == batch.comm->rank;
    });
  };
  if (count(Function::send) != count(Function::recv))
    reject(Result::invalid_usage, "a transfer to self has no matching Send or Recv in its group");
}

// Where a call's send to its own rank reads, or its receive from it writes, if it has one.
std::optional<std::uintptr_t> own_buffer(const Task& task, bool sends, int rank) {
  const bool is_rooted = task.function == Function::gather || task.function == Function::scatter ||
                         task.function == (sends ? Function::send : Function::recv);
  if (task.function != Function::all_to_all && !(is_rooted && task.root == rank))
    return std::nullopt;
  const bool has_parts = task.function == Function::all_to_all ||
                         task.function == (sends ? Function::scatter : Function::gather);
  return reinterpret_cast<std::uintptr_t>(sends ? task.input : task.output) +
         (has_parts ? rank * task.bytes() : 0);
}

// NCCL pairs the sends to self with the receives in turn, and drops a pair that has one buffer.
// The plugin has had their API events by then, and gets no others.
void skip_transfers_in_place(Batch& batch) {
  const int rank = batch.comm->rank;
  std::vector<Task*> senders;
  std::vector<Task*> receivers;
  for (Task& task : batch.tasks) {
    if (own_buffer(task, true, rank))
      senders.push_back(&task);
    if (own_buffer(task, false, rank))
      receivers.push_back(&task);
  }
  const auto skip = [&](Task& task, bool sends) {
    std::erase_if(task.profiled.transfers, [&](const Transfer& transfer) {
      return transfer.peer == rank && transfer.sends == sends;
    });
    task.is_skipped = task.is_transfer();
    if (task.is_skipped)
      set_state(task, OpState::skipped);
  };
  for (std::size_t turn = 0; turn < senders.size(); ++turn) {
    if (own_buffer(*senders[turn], true, rank) == own_buffer(*receivers[turn], false, rank)) {
      skip(*senders[turn], true);
      skip(*receivers[turn], false);
    }
  }
  std::erase_if(batch.tasks, [](const Task& task) { return task.is_skipped; });
}

void stall(const Communicator& comm, Time length) {
  if (length == 0)
    return;
  const Time end = later_by(now(), length);
  wait_until([&] { return now() >= end || comm.interrupted(); });
  if (comm.interrupted())
    reject(Result::internal_error, "the communicator was aborted during the call");
}

void apply_host_faults(const Communicator& comm) {
  if (strikes_next_launch(settings().stall, comm.device()))
    stall(comm, settings().stall.length);
  const Fault& error = settings().nccl_error;
  if (strikes_next_launch(error, comm.device())) {
    ++comm.device().launches;
    const int code = error.code.value_or(static_cast<int>(Result::remote_error));
    reject(static_cast<Result>(code), "injected failure");
  }
}

void note_capture(const Stream& stream, const Plan& plan) {
  if (!stream.capture)
    return;
  for (const Task& task : plan.tasks)
    set_state(task, OpState::captured);
}

}  // namespace

bool needs_connecting(const Batch& batch) {
  return std::ranges::any_of(batch.tasks, [&](const Task& task) {
    return !batch.comm->connected.contains(connection_of(task));
  });
}

void launch_batch(Batch& batch) {
  Communicator& comm = *batch.comm;
  check_transfers_to_self(batch);
  skip_transfers_in_place(batch);
  if (batch.tasks.empty())
    return;
  if (needs_connecting(batch)) {
    stall(comm, settings().connect_length);
    for (const Task& task : batch.tasks)
      comm.connected.insert(connection_of(task));
  }
  apply_host_faults(comm);

  const StreamPtr& stream = batch.streams.back();
  const std::span others(batch.streams.begin(), batch.streams.end() - 1);
  void* const handle = batch.tasks.front().stream;
  before_kernel(comm, handle);
  wait_for_room(stream);
  check_usable(*comm.context);
  for (const StreamPtr& other : others)
    order_streams(*stream, *other);

  if (batch.tasks.size() > 1)
    sort_for_kernel(batch.tasks, comm.size);
  const auto plan = std::make_shared<Plan>(Plan{batch.comm, batch.tasks});
  if (comm.profiler)
    comm.profiler->launch(*stream, plan);
  else
    submit_plan(*stream, plan);
  note_capture(*stream, *plan);

  for (const StreamPtr& other : others)
    order_streams(*other, *stream);
  after_kernel(comm, handle);
}

void launch_on_one_rank(const CommPtr& comm, const Task& task, const StreamPtr& stream) {
  apply_host_faults(*comm);
  if (task.input == task.output && !task.scalar) {
    ++comm->device().launches;
    set_state(task, OpState::skipped);
    return;
  }
  wait_for_room(stream);
  const auto plan = std::make_shared<Plan>(Plan{comm, {task}});
  submit(*stream, NodeKind::work, [plan](Stream& lane, Replay& replay) {
    enqueue(lane, kernel_for(begin_launch(plan, replay.number), {}));
  });
  note_capture(*stream, *plan);
}

LaunchPtr enqueue_plan(Stream& stream, const PlanPtr& plan, int replay) {
  LaunchPtr launch = begin_launch(plan, replay);
  MarkPtr& last_kernel = plan->comm->last_kernel;
  last_kernel = enqueue(stream, kernel_for(launch, {last_kernel}));
  return launch;
}

void submit_plan(Stream& stream, const PlanPtr& plan) {
  submit(stream, NodeKind::work,
         [plan](Stream& lane, Replay& replay) { enqueue_plan(lane, plan, replay.number); });
}

void set_state(const Task& task, OpState state) {
  if (!task.record || task.record->state != OpState::calling)
    return;
  task.record->state = state;
  op_changed(task.record);
}

}  // namespace gpusim::nccl
