#include "journal/row_filling.h"

#include <algorithm>
#include <memory>

#include "model/bandwidth.h"

namespace nccltap::journal {
namespace {

void describe_error(std::string& info, int result) {
  info = info.empty() ? name_of_result(result) : name_of_result(result) + ": " + info;
}

Status status_of_watched(const Bracket& bracket, const Survey& survey) {
  switch (bracket.stage) {
    case Stage::ending:
    case Stage::ended:
    case Stage::ended_timed:
      return Status::ok;
    case Stage::abandoned:
      return Status::issued;
    case Stage::lost:
      return Status::unknown;
    case Stage::queued:
    case Stage::running:
    case Stage::running_timed:
      break;
  }
  if (survey.timer_stalled && bracket.watch != Watch::replayed) {
    return Status::unknown;
  }
  return bracket.stage == Stage::queued ? Status::queued : Status::running;
}

Status status_of(const Bracket& bracket, const Survey& survey) {
  switch (bracket.watch) {
    case Watch::calling:
    case Watch::grouped:
      return Status::calling;
    case Watch::deferred:
      // A job that ended well without asking how the launch went was not stuck in it.
      return survey.may_have_exited ? Status::issued : Status::calling;
    case Watch::captured:
      return Status::captured;
    case Watch::rejected:
      return Status::error;
    default:
      return is_watched(bracket.watch) ? status_of_watched(bracket, survey) : Status::issued;
  }
}

Timing timing_of(Watch watch) {
  if (watch == Watch::replayed) {
    return Timing::kernel;
  }
  return watch == Watch::polled ? Timing::poll : Timing::events;
}

void forget_gpu_times(Row& row) {
  row.gpu_start_ns.reset();
  row.gpu_dur_ns.reset();
  row.uncertainty_ns.reset();
  row.timing = Timing::none;
}

// Abort lets a kernel end without doing its work, so its length means nothing.
void apply_abort(Row& row, const Bracket& bracket, const Survey& survey) {
  if (row.status == Status::captured || row.status == Status::error ||
      bracket.watch == Watch::unwatched) {
    return;
  }
  const std::optional<std::int64_t> abort_ns =
      survey.abort_after(row.comm, row.host_start_ns.value_or(0));
  if (!abort_ns || (bracket.end_ns && *bracket.end_ns <= *abort_ns)) {
    return;
  }
  row.status = Status::aborted;
  row.gpu_dur_ns.reset();
  if (row.gpu_start_ns > abort_ns) {
    forget_gpu_times(row);
  }
}

void apply_bracket(Row& row, const Bracket& bracket, bool saw_gap, const Survey& survey) {
  row.status = status_of(bracket, survey);
  const bool end_may_be_lost = saw_gap && !bracket.end_ns;
  if (is_unfinished(row.status) && (saw_gap || survey.was_destroyed(row.comm))) {
    row.status = Status::issued;
  }
  row.flags |= bracket.flags;
  if (bracket.start_ns) {
    row.timing = timing_of(bracket.watch);
    // The anchor's error can put the start before the call that caused it.
    row.gpu_start_ns = std::max(*bracket.start_ns, row.host_start_ns.value_or(*bracket.start_ns));
    row.gpu_dur_ns = bracket.duration_ns;
    row.uncertainty_ns = bracket.uncertainty_ns;
  }
  // Many healthy jobs end by aborting, which says nothing of a call that may be long over.
  if (survey.has_aborts() && !end_may_be_lost) {
    apply_abort(row, bracket, survey);
  }
}

void apply_arguments(Row& row, const RecordedCall& call) {
  row.op = op_of_row(call.op);
  row.kind = kind_of(call.op);
  row.comm = call.comm;
  row.flags = call.flags;
  row.thread = call.thread;
  row.host_start_ns = call.start_ns;
  if (call.duration_ns >= 0) {
    row.host_dur_ns = call.duration_ns;
  }
  if (!moves_data(row.kind)) {
    return;
  }
  row.stream = call.stream;
  if (row.kind != Kind::rma && row.comm != nullptr && call.seq >= 0) {
    row.seq = call.seq;
  }
  if (call.replay > 0) {
    row.replay = call.replay;
  }
  if (has_redop(row.op)) {
    row.redop = call.redop;
  }
  if (has_root(row.op)) {
    row.root = call.peer;
  } else if (row.kind != Kind::coll && (row.op != Op::wait_signal || call.peer != kNone)) {
    row.peer = call.peer;
  }
  if (has_buffer(row.op)) {
    row.count = call.count;
    row.dtype = call.dtype;
    row.bytes = call.bytes();
  }
  if (call.op == Op::all_to_all_v) {
    row.count.reset();
    row.flags |= flag::kUneven;
  }
}

void apply_origin(Row& row, CallOrigin origin, const Survey& survey) {
  row.range = survey.paths.find(origin.range).path;
  if (origin.step != 0) {
    row.step = origin.step - 1;
  }
  if (origin.stack != 0) {
    row.stack = origin.stack;
    row.flags |= row.op == Op::all_reduce && survey.is_barrier(origin.stack) ? flag::kBarrier : 0;
  }
}

void apply_portion(Row& row, const Portion& portion) {
  if (portion.share_ns >= 0) {
    row.gpu_share_ns = portion.share_ns;
  }
  if (portion.algbw_gbs >= 0) {
    row.algbw_gbs = portion.algbw_gbs;
    row.busbw_gbs = portion.busbw_gbs;
  }
}

// The plugin watched its start. But where the events saw an end and it saw none, they are right.
bool kernel_knows_better(const OpenCall& call, const Bracket& kernel, Status status) {
  if (!call.is_timed_by_plugin() || status == Status::error || kernel.stage == Stage::abandoned) {
    return false;
  }
  const bool launch_is_open = is_unfinished(status) && status != Status::calling;
  return kernel.stage == Stage::ended_timed || launch_is_open || status == Status::aborted;
}

// Returns whether the row has the plugin's times in place of its launch's.
bool apply_kernel(Row& row, const OpenCall& call, int position, const Survey& survey) {
  if (call.kernels.empty() || !call.kernels[position].was_heard) [[likely]] {
    return false;
  }
  const KernelReport& report = call.kernels[position];
  row.algo = report.algo;
  row.proto = report.proto;
  if (!kernel_knows_better(call, report.bracket, row.status)) {
    return false;
  }
  Bracket kernel = report.bracket;
  if (row.status == Status::aborted && call.bracket.end_ns) {
    // The launch was seen open at the abort, whenever the plugin's clock puts its end.
    kernel.end_ns.reset();
  }
  row.flags &= ~flag::kUnsampled;
  forget_gpu_times(row);
  apply_bracket(row, kernel, call.saw_gap, survey);
  row.launch = row.id;
  row.launch_ops = 1;
  return true;
}

void apply_outcome(Row& row, std::string& info, const OpenCall& call, const Survey& survey) {
  const Bracket& bracket = call.bracket;
  apply_bracket(row, bracket, call.saw_gap, survey);
  if (bracket.watch == Watch::rejected) {
    row.seq.reset();
    info = call.failure ? *call.failure : "";
    describe_error(info, bracket.result);
    row.info = info;
  } else if (bracket.watch != Watch::deferred) {
    row.launch_return_ns = bracket.return_ns;
  }
  if (was_launched(bracket.watch)) {
    row.launch = call.portion.launch;
    row.launch_ops = call.launch_ops;
  }
}

void apply_dependencies(Row& row, Dependencies& dependencies, const OpenCall& call) {
  if (call.exposed_ns >= 0) {
    row.exposed_ns = call.exposed_ns;
  }
  if (call.exposed_ns >= 0 || call.held_compute) {
    row.joined_by = JoinedBy::order;
  }
  if (!call.bracket.dependencies && !call.stall) [[likely]] {
    return;
  }
  dependencies = call.bracket.dependencies ? *call.bracket.dependencies : Dependencies{};
  row.dependencies = &dependencies;
  if (dependencies.fork_ns) {
    dependencies.fork_ns =
        std::min(*dependencies.fork_ns, row.gpu_start_ns.value_or(*dependencies.fork_ns));
    if (!dependencies.fork_call_ns) {
      dependencies.fork_call_ns = std::min(row.host_start_ns, dependencies.fork_ns);
    }
  }
  if (call.stall) {
    row.joined_by = call.stall->by;
    dependencies.join_call_ns = call.stall->call_ns;
    dependencies.join_ns = call.stall->time_ns;
    // Its exposed time is no surer than the join, unless it had ended long before.
    const std::int64_t earliest = call.stall->time_ns.value_or(0) - call.stall->error_ns;
    if (row.uncertainty_ns && call.bracket.end_ns >= earliest - (2 * *row.uncertainty_ns)) {
      row.uncertainty_ns = std::max(*row.uncertainty_ns, call.stall->error_ns);
    }
  }
}

Status status_of_open_setup(const StoredSetup& setup, const Row& row, const Survey& survey) {
  if (survey.may_have_lost_end_of(setup)) {
    return Status::issued;
  }
  if ((creates_communicator(row.op) || changes_communicator(row.op)) &&
      survey.abort_after(row.comm, row.host_start_ns.value_or(0))) {
    return Status::aborted;
  }
  // With a result, NCCL has accepted it, and the job is not waiting for it.
  return setup.record.result != 0 ? Status::issued : Status::calling;
}

}  // namespace

void set_arguments(RecordedCall& arguments, const Call& record, const Survey& survey) {
  arguments.start_ns = survey.unix_ns(record.start);
  arguments.seq = plausible(record.seq);
  arguments.replay = static_cast<std::int32_t>(record.replay);
  arguments.thread = static_cast<std::int32_t>(record.thread);
  arguments.count = static_cast<std::uint64_t>(record.count);
  arguments.stream = static_cast<std::uint64_t>(record.stream);
  arguments.comm = survey.comm(record.comm);
  arguments.origin = CallOrigin::of(record);
  arguments.dtype = static_cast<DataType>(record.dtype);
  arguments.peer = static_cast<int>(record.peer);
  arguments.op = op_from(record.op);
  arguments.redop = static_cast<RedOp>(std::clamp<Field>(record.redop, 0, Field{255}));
}

void fill_call(Row& row, RowExtras& extras, const OpenCall& call, const Survey& survey) {
  std::construct_at(&row)->id = call.id;
  apply_arguments(row, call.arguments);
  apply_outcome(row, extras.info, call, survey);
  apply_origin(row, call.arguments.origin, survey);
  if (apply_kernel(row, call, 0, survey) || call.group == kNone) {
    apportion_launch(row);
  } else {
    apply_portion(row, call.portion);
  }
  apply_dependencies(row, extras.dependencies, call);
}

void fill_replayed_call(Row& row, RowExtras& extras, const OpenCall& replay, int position,
                        const Survey& survey) {
  const GraphCall& captured = replay.graph[position];
  const RecordedCall& launch = replay.arguments;
  RecordedCall arguments;
  set_arguments(arguments,
                {.count = captured.count,
                 .op = captured.op,
                 .comm = captured.comm,
                 .seq = captured.seq,
                 .stream = captured.stream,
                 .thread = launch.thread,
                 .dtype = captured.dtype,
                 .redop = captured.redop,
                 .peer = captured.peer,
                 .replay = launch.seq,
                 .range = captured.range != 0 ? captured.range : launch.origin.range,
                 .step = launch.origin.step,
                 .stack = captured.stack},
                survey);
  arguments.start_ns = launch.start_ns;
  arguments.flags = launch.flags;

  std::construct_at(&row)->id = replay.id + position;
  apply_arguments(row, arguments);
  apply_outcome(row, extras.info, replay, survey);
  apply_origin(row, arguments.origin, survey);
  if (apply_kernel(row, replay, position, survey)) {
    apportion_launch(row);
  } else {
    row.flags |= flag::kInReplay;
  }
  apply_dependencies(row, extras.dependencies, replay);
}

bool is_voided_by_abort(const OpenCall& call, const Survey& survey) {
  Row row{.comm = call.arguments.comm, .host_start_ns = call.arguments.start_ns};
  apply_bracket(row, call.bracket, call.saw_gap, survey);
  return row.status == Status::aborted;
}

void fill_setup(Row& row, std::string& info, const StoredSetup& setup, const Survey& survey) {
  const Setup& record = setup.record;
  row = {.id = plausible(record.id),
         .comm = survey.comm(record.comm),
         .kind = Kind::setup,
         .op = op_from(record.op),
         .flags = static_cast<Flags>(record.flags),
         .thread = record.thread,
         .host_start_ns = survey.unix_ns(record.start)};
  apply_origin(row, CallOrigin::of(record), survey);
  info = setup.text;
  if (record.duration >= 0) {
    row.host_dur_ns = plausible(record.duration);
    row.status = record.result == 0 ? Status::ok : Status::error;
  } else {
    row.status = status_of_open_setup(setup, row, survey);
  }
  if (row.status == Status::error) {
    describe_error(info, static_cast<int>(record.result));
  }
  row.info = info;
}

}  // namespace nccltap::journal
