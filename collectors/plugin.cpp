#include "collectors/plugin.h"

#include <algorithm>
#include <cstdlib>

namespace nccltap {
namespace {

using journal::Stage;

// 100 ppm.
constexpr std::int64_t kDriftDivisor = 10'000;
// The least delay is not zero: the proxy thread polls.
constexpr std::int64_t kLeastDelay = 20 * kMicrosecond;
constexpr std::int64_t kChannelsStartWithin = 20 * kMillisecond;
constexpr std::size_t kMostRuns = 32 * 1024;

TaskKey key_of(const DataCall& call, const CommState& comm) {
  const bool is_transfer = kind_of(call.op) == Kind::p2p;
  return {.op = call.op,
          .rank = comm.rank.value_or(0),
          .ranks = comm.size.value_or(0),
          .peer = is_transfer ? call.peer : 0,
          .source = call.source,
          .target = call.target};
}

// NCCL makes no kernel for these, or none that it reports.
bool goes_unreported(const DataCall& call, const CommState& comm) {
  const Kind kind = kind_of(call.op);
  return kind == Kind::rma || (kind == Kind::coll && (comm.size == 1 || call.count == 0));
}

}  // namespace

void GpuTimerFit::observe(std::int64_t gpu_time, std::int64_t now) {
  const std::int64_t offset = now - gpu_time;
  if (!offset_ || offset <= *offset_ + ((now - observed_at_) / kDriftDivisor)) {
    offset_ = offset;
    observed_at_ = now;
  }
}

Estimate GpuTimerFit::place(std::int64_t gpu_time) const {
  const std::int64_t time = gpu_time + offset_.value_or(0);
  const std::int64_t drift = std::abs(time - observed_at_) / kDriftDivisor;
  return {.time = time, .error = kLeastDelay + (drift / kMicrosecond * kMicrosecond)};
}

void Plugin::expect(CallEntry& entry, const DataCall& call, const CommState& comm) {
  if (!is_loaded_ || goes_unreported(call, comm)) {
    return;
  }
  entry.plugin = static_cast<std::uint8_t>(times_kernels_ ? Stage::ended_timed : Stage::queued) + 1;
  const std::lock_guard lock(mutex_);
  expected_.add(entry, key_of(call, comm));
}

void Plugin::keep_for_replays(std::int64_t id) {
  if (times_kernels_) {
    const std::lock_guard lock(mutex_);
    expected_.mark_captured(id);
  }
}

void Plugin::forget(std::int64_t id) {
  const std::lock_guard lock(mutex_);
  expected_.remove(id);
}

Plugin::Handle Plugin::open_communicator(int rank, int ranks) {
  const std::lock_guard lock(mutex_);
  communicators_.push_back({.rank = rank, .ranks = ranks});
  is_loaded_ = true;
  return communicators_.size();
}

void Plugin::count_task(std::int64_t call_id) {
  const std::lock_guard lock(mutex_);
  if (ExpectedCall* call = expected_.find(call_id)) {
    ++call->tasks;
  }
}

Plugin::Handle Plugin::start_task(Handle communicator, Task task) {
  const std::lock_guard lock(mutex_);
  if (communicator == 0 || communicator > communicators_.size()) {
    return 0;
  }
  Communicator& owner = communicators_[communicator - 1];
  task.key.rank = owner.rank;
  task.key.ranks = owner.ranks;
  ExpectedCall* call =
      task.call_id ? expected_.find(*task.call_id) : expected_.match(task.key, task.count);
  if (call == nullptr) {
    return 0;
  }
  if (call->tasks_seen++ == 0) {
    if (runs_.size() == kMostRuns) {
      runs_.erase(runs_.begin());
    }
    call->run = ++last_run_;
    runs_[call->run] = {.call_id = call->entry.id,
                        .row = call->is_captured ? std::nullopt : std::optional(call->entry.id),
                        .communicator = &owner,
                        .announced = host_.ticks(),
                        .algo = ledger_.name(task.algo),
                        .proto = ledger_.name(task.proto)};
  }
  const Handle handle = call->run;
  const auto found = runs_.find(handle);
  const bool is_first = call->tasks_seen == 1;
  const bool is_last = call->tasks_seen >= call->tasks;
  if (is_last) {
    call->tasks_seen = 0;
    if (!call->is_captured) {
      expected_.remove(call->entry.id);
    }
  }
  if (found == runs_.end()) {
    return 0;
  }
  Run& run = found->second;
  run.has_all_tasks = is_last;
  // A transfer to itself is a copy, which has no channel events.
  const bool is_to_itself = kind_of(task.key.op) == Kind::p2p && task.key.peer == owner.rank;
  run.channels += is_to_itself ? 0 : task.channels;
  if (is_first) {
    post(run, Stage::queued);
  }
  if (is_last && (!times_kernels_ || (run.channels == 0 && is_to_itself))) {
    runs_.erase(found);
  }
  return times_kernels_ ? handle : 0;
}

void Plugin::start_channel(Handle run_handle, std::int64_t gpu_time) {
  const std::int64_t now = host_.now();
  const std::lock_guard lock(mutex_);
  const auto found = runs_.find(run_handle);
  if (found == runs_.end()) {
    return;
  }
  Run& run = found->second;
  run.communicator->fit.observe(gpu_time, now);
  run.first_start = std::min(run.first_start, gpu_time);
  run.last_heard = now;
  if (++run.started == 1) {
    if (!run.row) {
      run.row = add_replay_row(run);
    }
    post(run, Stage::running_timed);
  }
}

void Plugin::stop_channel(Handle run_handle, std::int64_t gpu_time) {
  const std::int64_t now = host_.now();
  const std::lock_guard lock(mutex_);
  const auto found = runs_.find(run_handle);
  if (found == runs_.end()) {
    return;
  }
  Run& run = found->second;
  run.communicator->fit.observe(gpu_time, now);
  run.last_stop = std::max(run.last_stop, gpu_time);
  run.last_heard = now;
  if (++run.stopped >= std::max(run.channels, run.started) && run.has_all_tasks) {
    post(run, Stage::ended_timed);
    runs_.erase(found);
    run_ended_.ring();
  }
}

std::optional<std::int64_t> Plugin::add_replay_row(const Run& run) {
  ExpectedCall* call = expected_.find(run.call_id);
  if (call == nullptr) {
    return std::nullopt;
  }
  ++call->replays;
  CallEntry* entry = mailbox_.calls.claim();
  if (entry == nullptr) {
    Mailbox::count_one(mailbox_.calls_dropped);
    return std::nullopt;
  }
  *entry = call->entry;
  const std::int64_t id = rows_.take();
  entry->id = id;
  entry->replay = call->replays;
  entry->start = run.announced;
  entry->end = run.announced;
  entry->watch = journal::Watch::replayed;
  entry->flags = 0;
  mailbox_.calls.publish_done();
  return id;
}

void Plugin::post(const Run& run, Stage stage) {
  if (!run.row) {
    return;
  }
  Notice notice{.id = *run.row,
                .type = Notice::Type::kernel,
                .stage = stage,
                .algo = run.algo,
                .proto = run.proto};
  if (stage != Stage::queued) {
    const Estimate start = run.communicator->fit.place(run.first_start);
    notice.time = start.time;
    notice.uncertainty = start.error;
  }
  if (stage == Stage::ended_timed) {
    // The GPU keeps the last 64 times of a channel, so a proxy that lags can read a later one.
    notice.duration =
        run.last_stop >= run.first_start ? run.last_stop - run.first_start : journal::kNone;
  }
  mailbox_.post(notice);
}

void Plugin::end_runs_quiet_for(std::int64_t quiet_ns) {
  const std::int64_t now = host_.now();
  const std::lock_guard lock(mutex_);
  std::erase_if(runs_, [&](const auto& item) {
    const Run& run = item.second;
    const bool has_ended = run.started > 0 && run.stopped >= run.started && run.has_all_tasks &&
                           now - run.last_heard >= quiet_ns;
    if (has_ended) {
      post(run, Stage::ended_timed);
    }
    return has_ended;
  });
}

void Plugin::sweep() {
  end_runs_quiet_for(kChannelsStartWithin);
}

void Plugin::drain(std::int64_t limit_ns) {
  run_ended_.wait_until(limit_ns, [this] {
    const std::lock_guard lock(mutex_);
    return runs_.empty();
  });
  end_runs_quiet_for(0);
}

}  // namespace nccltap
