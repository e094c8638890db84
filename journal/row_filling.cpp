#include "journal/row_filling.h"

#include <algorithm>
#include <map>
#include <vector>

#include "model/bandwidth.h"

namespace nccltap::journal {
namespace {

Op op_from(Field value) {
  const bool known = value >= 0 && value <= static_cast<Field>(Op::comm_get_async_error);
  return known ? static_cast<Op>(value) : Op::other;
}

void describe_error(std::string& info, int result) {
  info = info.empty() ? name_of_result(result) : name_of_result(result) + ": " + info;
}

bool is_watched(Watch watch) {
  return watch >= Watch::timed && watch <= Watch::replayed;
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
      return survey.process.exited ? Status::issued : Status::calling;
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

void apply_bracket(OpenCall& call, const Bracket& bracket, const Survey& survey) {
  Row& row = call.row;
  row.status = status_of(bracket, survey);
  if (is_unfinished(row.status) && (call.saw_gap || survey.was_destroyed(row.comm))) {
    row.status = Status::issued;
  }
  row.flags |= bracket.flags;
  if (bracket.start_ns) {
    row.timing = timing_of(bracket.watch);
    // The anchor's error can put the start before the call that caused it.
    row.gpu_start_ns = std::max(bracket.start_ns, row.host_start_ns);
    row.gpu_dur_ns = bracket.duration_ns;
    row.uncertainty_ns = bracket.uncertainty_ns;
  }
  apply_abort(row, bracket, survey);
}

const Bracket& bracket_of(const OpenCall& call) {
  static constexpr Bracket kLost{.watch = Watch::unwatched};
  return call.leader != nullptr ? call.leader->own : kLost;
}

// A communicator's kernel starts once all of its streams are ready.
std::optional<std::int64_t> joint_start(std::span<OpenCall* const> calls) {
  std::map<const Communicator*, std::int64_t> starts;
  for (const OpenCall* call : calls) {
    const std::optional<std::int64_t> start = bracket_of(*call).start_ns;
    if (!start) {
      return std::nullopt;
    }
    std::int64_t& latest = starts.try_emplace(call->row.comm, *start).first->second;
    latest = std::max(latest, *start);
  }
  return std::ranges::min_element(starts, {}, [](const auto& item) { return item.second; })->second;
}

// How little a bracket tells, so that the least informative one speaks for the launch.
int vagueness(const Bracket& bracket) {
  if (!is_watched(bracket.watch)) {
    return 100;
  }
  const int stage = static_cast<int>(bracket.stage);
  return bracket.stage > Stage::ended_timed ? stage : static_cast<int>(Stage::ended_timed) - stage;
}

Bracket join_brackets(std::span<OpenCall* const> calls) {
  Bracket joint = bracket_of(*calls.front());
  const auto on_first_stream = [&](const OpenCall* call) {
    return call->leader == calls.front()->leader;
  };
  if (std::ranges::all_of(calls, on_first_stream)) {
    return joint;
  }
  Flags flags = 0;
  std::int64_t uncertainty = 0;
  std::optional<std::int64_t> end;
  bool resolved = true;
  for (const OpenCall* call : calls) {
    const Bracket& bracket = bracket_of(*call);
    if (vagueness(bracket) > vagueness(joint)) {
      joint = bracket;
    }
    flags |= bracket.flags;
    uncertainty = std::max(uncertainty, bracket.uncertainty_ns);
    end = std::max(end, bracket.end_ns);
    resolved = resolved && bracket.duration_ns;
  }
  joint.flags = flags;
  joint.uncertainty_ns = uncertainty;
  joint.end_ns = joint.end_ns ? end : std::nullopt;
  joint.start_ns = joint_start(calls);
  joint.duration_ns.reset();
  if (resolved && joint.start_ns && end) {
    joint.duration_ns = std::max<std::int64_t>(*end - *joint.start_ns, 0);
  }
  return joint;
}

void settle_call(OpenCall& call, const Bracket& bracket, const Survey& survey) {
  call.settled = true;
  apply_bracket(call, bracket, survey);
  if (bracket.watch == Watch::rejected) {
    call.row.seq.reset();
    describe_error(call.info, bracket.result);
    call.row.info = call.info;
  } else if (bracket.watch != Watch::deferred) {
    call.row.launch_return_ns = bracket.return_ns;
  }
}

bool was_launched(const Bracket& bracket) {
  return is_watched(bracket.watch) || bracket.watch == Watch::unwatched;
}

void apportion_alone(Row& row) {
  Row* const alone = &row;
  apportion_launch({&alone, 1});
}

void settle_together(std::span<OpenCall* const> calls, const Survey& survey) {
  Bracket joint = join_brackets(calls);
  if (joint.start_ns) {
    joint.start_ns = std::max(joint.start_ns, calls.back()->row.host_start_ns);
  }
  std::vector<Row*> measured;
  for (OpenCall* call : calls) {
    settle_call(*call, joint, survey);
    if (was_launched(joint)) {
      call->row.launch = calls.front()->row.id;
      call->row.launch_ops = static_cast<int>(calls.size());
    }
    if (call->row.gpu_dur_ns) {
      measured.push_back(&call->row);
    }
  }
  apportion_launch(measured);
}

// Sets of calls that streams and communicators connect.
std::vector<std::vector<OpenCall*>> connected_sets(std::span<OpenCall* const> calls) {
  std::map<const void*, const void*> parents;
  const auto root_of = [&](const void* node) {
    for (auto up = parents.find(node); up != parents.end(); up = parents.find(node)) {
      node = up->second;
    }
    return node;
  };
  for (const OpenCall* call : calls) {
    const void* stream = root_of(call->leader);
    const void* comm = root_of(call->row.comm);
    if (stream != comm) {
      parents[stream] = comm;
    }
  }
  std::map<const void*, std::size_t> positions;
  std::vector<std::vector<OpenCall*>> sets;
  for (OpenCall* call : calls) {
    const std::size_t position =
        positions.emplace(root_of(call->leader), sets.size()).first->second;
    sets.resize(positions.size());
    sets[position].push_back(call);
  }
  return sets;
}

}  // namespace

void Bracket::advance(Stage to, std::int64_t time_ns, Field duration, Field uncertainty) {
  stage = to;
  if (to == Stage::running_timed || to == Stage::ended_timed) {
    start_ns = time_ns;
    uncertainty_ns = std::max<Field>(plausible(uncertainty), 0);
  }
  if (to == Stage::ended_timed && duration >= 0) {
    duration_ns = plausible(duration);
    end_ns = time_ns + *duration_ns - uncertainty_ns;
  } else if (to >= Stage::ending && to <= Stage::ended_timed) {
    end_ns = time_ns;
  }
}

bool Bracket::is_over() const {
  return is_watched(watch) ? stage > Stage::ending : watch > Watch::deferred;
}

Watch watch_from(Field value) {
  const bool known = value >= 0 && value <= static_cast<Field>(Watch::discarded);
  return known ? static_cast<Watch>(value) : Watch::unwatched;
}

std::optional<Stage> stage_from(Field value) {
  const bool known = value >= 0 && value <= static_cast<Field>(Stage::abandoned);
  return known ? std::optional(static_cast<Stage>(value)) : std::nullopt;
}

void fill_call(Row& row, const Call& call, const Survey& survey) {
  row.id = plausible(call.id);
  row.op = op_from(call.op);
  row.kind = kind_of(row.op);
  row.comm = survey.comm(call.comm);
  row.thread = call.thread;
  row.host_start_ns = survey.unix_ns(call.start);
  if (!moves_data(row.kind)) {
    return;
  }
  row.stream = static_cast<std::uint64_t>(call.stream);
  if (row.kind != Kind::rma && row.comm != nullptr && call.seq >= 0) {
    row.seq = plausible(call.seq);
  }
  if (call.replay > 0) {
    row.replay = call.replay;
  }
  if (has_redop(row.op)) {
    row.redop = static_cast<RedOp>(std::clamp<Field>(call.redop, 0, Field{255}));
  }
  if (has_root(row.op)) {
    row.root = static_cast<int>(call.peer);
  } else if (row.kind != Kind::coll && (row.op != Op::wait_signal || call.peer != kNone)) {
    row.peer = static_cast<int>(call.peer);
  }
  if (has_buffer(row.op)) {
    row.count = static_cast<std::uint64_t>(call.count);
    row.dtype = static_cast<DataType>(call.dtype);
    row.bytes = operation_bytes(row.op, *row.count, *row.dtype,
                                row.comm != nullptr ? row.comm->size : std::nullopt);
  }
}

void fill_setup(Row& row, std::string& info, const SetupCall& setup, const Survey& survey) {
  const Setup& record = setup.record;
  row = {.id = plausible(record.id),
         .comm = survey.comm(record.comm),
         .kind = Kind::setup,
         .op = op_from(record.op),
         .status = Status::calling,
         .flags = static_cast<Flags>(record.flags),
         .thread = record.thread,
         .host_start_ns = survey.unix_ns(record.start)};
  info = setup.text;
  if (record.duration >= 0) {
    row.host_dur_ns = plausible(record.duration);
    row.status = record.result == 0 ? Status::ok : Status::error;
  } else if (creates_communicator(row.op) &&
             survey.abort_after(row.comm, survey.unix_ns(record.start))) {
    row.status = Status::aborted;
  } else if (record.result != 0) {
    // Accepted, and then never asked about.
    row.status = survey.process.exited ? Status::issued : Status::calling;
  }
  if (row.status == Status::error) {
    describe_error(info, static_cast<int>(record.result));
  }
  row.info = info;
}

void settle_launch(std::span<OpenCall* const> calls, const Survey& survey) {
  if (calls.size() == 1) [[likely]] {
    OpenCall& call = *calls.front();
    const Bracket& bracket = bracket_of(call);
    settle_call(call, bracket, survey);
    if (was_launched(bracket)) {
      call.row.launch = call.row.id;
      call.row.launch_ops = 1;
    }
    apportion_alone(call.row);
    return;
  }
  for (const std::vector<OpenCall*>& set : connected_sets(calls)) {
    settle_together(set, survey);
  }
}

void apply_kernel(OpenCall& call, const Survey& survey) {
  Row& row = call.row;
  if (!call.kernel || call.kernel_awaited != Stage::ended_timed || row.status == Status::error) {
    return;
  }
  // The plugin watched its start. But where the events saw an end and it saw none, they are right.
  const Bracket& kernel = *call.kernel;
  const bool launch_is_open = is_unfinished(row.status) && row.status != Status::calling;
  if (kernel.stage == Stage::ended_timed || launch_is_open || row.status == Status::aborted) {
    row.flags &= ~flag::kUnsampled;
    apply_bracket(call, kernel, survey);
    row.launch = row.id;
    row.launch_ops = 1;
    apportion_alone(row);
  }
}

}  // namespace nccltap::journal
