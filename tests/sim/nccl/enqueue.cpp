#include "nccl/enqueue.h"

#include <algorithm>

#include "core/capture.h"
#include "core/log.h"
#include "nccl/group.h"

namespace gpusim::nccl {
namespace {

OpRecordPtr record_call(const Task& task) {
  OpRecord record;
  record.library = library_path();
  record.op = task.name();
  record.count = task.count;
  const bool only_signals = task.is_one_sided() && task.function != Function::put_signal;
  record.dtype = only_signals ? "" : name_of(task.type);
  record.redop = task.reduces() ? name_of(task.op) : "";
  if (task.has_root())
    record.root = task.root;
  if (!task.is_collective() && task.function != Function::wait_signal)
    record.peer = task.root;
  record.stream = reinterpret_cast<std::uintptr_t>(task.stream);
  record.thread = this_caller().thread;
  record.group = group_number();
  record.times.called = now();
  return add_op(record);
}

[[noreturn]] void reject_argument(const Task& task, const std::string& problem) {
  reject(Result::invalid_argument, std::string(task.name()) + " : " + problem);
}

void check_rank(const Task& task, int rank, const Communicator& comm) {
  if (rank < 0 || rank >= comm.size) {
    reject_argument(task, "invalid root " + std::to_string(rank) + " (the ranks are 0.." +
                              std::to_string(comm.size - 1) + ")");
  }
}

void check_arguments(Task& task, const Communicator& comm) {
  check_rank(task, task.root, comm);
  for (const SignalWait& wait : task.waits)
    check_rank(task, wait.peer, comm);
  if (!is_valid(task.type))
    reject_argument(task, "invalid type " + std::to_string(static_cast<int>(task.type)));
  if (task.op >= RedOp::sum && task.op <= RedOp::avg)
    return;
  const auto scalar = comm.scalars.find(task.op);
  if (scalar == comm.scalars.end())
    reject_argument(task,
                    "invalid reduction operation " + std::to_string(static_cast<int>(task.op)));
  if (scalar->second.type != task.type)
    reject_argument(task, "the reduction operation was made for another type");
  task.scalar = scalar->second;
}

// NCCL switches to the communicator's device, so the default streams are that device's.
StreamPtr stream_for(const Task& task, const Communicator& comm) {
  admit(Api::nccl);
  StreamPtr stream = find_stream(task.stream, [&] { return comm.context; });
  require(stream->context == comm.context, Status::invalid_handle);
  return stream;
}

void add_stream(Batch& batch, const StreamPtr& stream) {
  if (std::ranges::find(batch.streams, stream) != batch.streams.end())
    return;
  capture_status(*stream);
  if (!batch.streams.empty() && batch.streams.front()->capture != stream->capture)
    reject(Result::invalid_usage,
           "a communicator's streams in a group must share one capture, or none");
  batch.streams.push_back(stream);
}

void append(const CommPtr& comm, Task& task) {
  if (task.is_collective() && task.count == 0 && (reports_at_least(22) || comm->size == 1)) {
    set_state(task, OpState::skipped);
    return;
  }
  const StreamPtr stream = stream_for(task, *comm);
  if (task.is_collective() && comm->size == 1) {
    launch_on_one_rank(comm, task, stream);
    return;
  }
  if (task.record && task.has_own_kernel()) {
    task.record->algo = task.algorithm();
    task.record->proto = task.protocol();
  }
  Batch& batch = batch_for(comm);
  add_stream(batch, stream);
  if (comm->profiler)
    comm->profiler->report_call(task, *comm, group_event(), group_depth(),
                                stream->capture != nullptr);
  batch.tasks.push_back(task);
}

void accept(Handle* handle, const CommPtr& comm, Task& task) {
  if (task.record)
    task.record->member = {comm->id, comm->rank, comm->size, comm->global_rank,
                           comm->device().ordinal};
  if (comm->revoked)
    reject(Result::invalid_usage, std::string(task.name()) + ": the communicator was revoked");
  ensure_ready(handle, *comm);
  if (!comm->initialized)
    reject(Result::invalid_argument, "the communicator is not initialized yet");
  check_arguments(task, *comm);
}

}  // namespace

Result enqueue_task(Entry entry, Handle* handle, Task task,
                    const std::function<void()>& more_checks) {
  return nccl_call(entry, [&] {
    CommPtr comm;
    const Result result = in_group([&] {
      task.record = logging() ? record_call(task) : nullptr;
      const Result accepted = attempt([&] {
        comm = find_communicator(handle);
        accept(handle, comm, task);
        if (more_checks)
          more_checks();
        append(comm, task);
      });
      if (accepted != Result::success)
        set_state(task, OpState::rejected);
      return accepted;
    });
    if (!comm || comm->blocking || comm->interrupted())
      return result;
    // A non-blocking communicator keeps its error for good.
    if (result != Result::success)
      return comm->async_state = result;
    return ask_async_state(handle);
  });
}

}  // namespace gpusim::nccl
