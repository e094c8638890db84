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
    row.gpu_start_ns.reset();
    row.uncertainty_ns.reset();
    row.timing = Timing::none;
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
  row.op = call.op;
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
}

void apply_origin(Row& row, CallOrigin origin, const Survey& survey) {
  row.range = survey.paths.find(origin.range).path;
  if (origin.step != 0) {
    row.step = origin.step - 1;
  }
  if (origin.stack != 0) {
    row.stack = origin.stack;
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
  if (call.kernel_awaited != Stage::ended_timed || status == Status::error ||
      kernel.stage == Stage::abandoned) {
    return false;
  }
  const bool launch_is_open = is_unfinished(status) && status != Status::calling;
  return kernel.stage == Stage::ended_timed || launch_is_open || status == Status::aborted;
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

  bool is_measured_alone = call.group == kNone;
  if (call.kernel) {
    row.algo = call.kernel->algo;
    row.proto = call.kernel->proto;
    if (kernel_knows_better(call, call.kernel->bracket, row.status)) {
      Bracket kernel = call.kernel->bracket;
      if (row.status == Status::aborted && bracket.end_ns) {
        // The launch was seen open at the abort, whenever the plugin's clock puts its end.
        kernel.end_ns.reset();
      }
      row.flags &= ~flag::kUnsampled;
      apply_bracket(row, kernel, call.saw_gap, survey);
      row.launch = row.id;
      row.launch_ops = 1;
      is_measured_alone = true;
    }
  }
  if (is_measured_alone) {
    apportion_launch(row);
  } else {
    apply_portion(row, call.portion);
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

void fill_call(Row& row, std::string& info, const OpenCall& call, const Survey& survey) {
  std::construct_at(&row)->id = call.id;
  apply_arguments(row, call.arguments);
  apply_origin(row, call.arguments.origin, survey);
  apply_outcome(row, info, call, survey);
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
