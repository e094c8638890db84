#include "nccl/group.h"

#include <algorithm>
#include <utility>

#include "core/settings.h"
#include "nccl/kernel.h"

namespace gpusim::nccl {
namespace {

constexpr unsigned kSimInfoMagic = 0x74685283;

struct Group {
  std::int64_t number = 0;
  Result error = Result::success;
  std::optional<bool> blocking;
  std::vector<Job> jobs;
  std::vector<Batch> batches;
  GroupEvent event;
};

std::int64_t groups_started = 0;
// Plain values, since NCCL is called after a thread's thread-local objects have been destroyed.
thread_local int depth = 0;
thread_local Group* open_group = nullptr;

void agree_on_blocking(const Communicator& comm) {
  if (open_group->blocking.value_or(comm.blocking) != comm.blocking)
    reject(Result::invalid_argument, "a group cannot mix blocking and nonblocking communicators");
  open_group->blocking = comm.blocking;
}

void discard_unlaunched(const Group& group) {
  for (const Batch& batch : group.batches) {
    for (const Task& task : batch.tasks)
      set_state(task, OpState::discarded);
  }
}

Result run(Group& group) {
  const Result result = attempt([&] {
    std::vector<Job> unfinished = group.jobs;
    wait_until([&] {
      std::erase_if(unfinished, [](const Job& job) { return job.poll(); });
      return unfinished.empty();
    });
    for (Batch& batch : group.batches)
      launch_batch(batch);
  });
  discard_unlaunched(group);
  return result;
}

void show_state(const Group& group, Result state) {
  for (const Job& job : group.jobs)
    job.comm->async_state = state;
  for (const Batch& batch : group.batches)
    batch.comm->async_state = state;
}

bool runs_on_another_thread(const Group& group) {
  if (group.blocking.value_or(true) || std::ranges::any_of(group.jobs, &Job::always_blocks))
    return false;
  return reports_at_least(23) || !group.jobs.empty() ||
         std::ranges::any_of(group.batches, needs_connecting);
}

void run_on_another_thread(std::shared_ptr<Group> group) {
  show_state(*group, Result::in_progress);
  const Time delay = settings().async_launch_delay;
  start_thread("gpusim-launch", [group = std::move(group), delay]() mutable {
    sleep_for(delay);
    const Locked locked;
    show_state(*group, run(*group));
    group.reset();  // What it holds may only be released under the lock.
  });
}

// Returns the group if this was its outermost level.
std::unique_ptr<Group> leave_level() {
  if (depth == 0)
    reject(Result::invalid_usage, "ncclGroupEnd: not in a group");
  if (--depth > 0)
    return nullptr;
  return std::unique_ptr<Group>(std::exchange(open_group, nullptr));
}

Result abandon(const Group& group) {
  discard_unlaunched(group);
  if (!group.blocking.value_or(true))
    show_state(group, group.error);
  return group.error;
}

Result set_going(std::unique_ptr<Group> group) {
  if (group->error != Result::success)
    return abandon(*group);
  if (!runs_on_another_thread(*group))
    return run(*group);
  run_on_another_thread(std::move(group));
  return Result::in_progress;
}

}  // namespace

void start_group() {
  mark_job_thread();
  if (depth++ == 0)
    open_group = new Group{.number = groups_started++};
}

Result end_group() {
  std::unique_ptr<Group> group = leave_level();
  if (!group)
    return Result::success;
  const GroupEvent event = group->event;
  event.note_ending();
  const Result result = set_going(std::move(group));
  event.stop();
  return result;
}

Result simulate_group_end(SimInfo* info) {
  if (!info)
    return end_group();
  const std::unique_ptr<Group> group = leave_level();
  if (!group)
    return Result::success;
  group->event.note_ending();
  group->event.stop();
  if (group->error != Result::success)
    return abandon(*group);
  discard_unlaunched(*group);
  if (info->magic != kSimInfoMagic)
    reject(Result::invalid_argument, "ncclSimInfo_t lacks NCCL_SIM_INFO_INITIALIZER");
  info->estimated_microseconds = 0;
  for (const Batch& batch : group->batches) {
    for (const Task& task : batch.tasks)
      info->estimated_microseconds += static_cast<float>(cost_of(task, *batch.comm)) / kMicrosecond;
  }
  return Result::success;
}

int group_depth() {
  return depth;
}

std::int64_t group_number() {
  return open_group->number;
}

GroupEvent& group_event() {
  return open_group->event;
}

void fail_group(Result result) {
  if (open_group && result != Result::success && result != Result::in_progress)
    open_group->error = result;
}

void add_job(Job job) {
  if (!job.always_blocks)
    agree_on_blocking(*job.comm);
  open_group->jobs.push_back(std::move(job));
}

Batch& batch_for(const CommPtr& comm) {
  agree_on_blocking(*comm);
  std::vector<Batch>& batches = open_group->batches;
  const auto found = std::ranges::find(batches, comm, &Batch::comm);
  return found != batches.end() ? *found : batches.emplace_back(Batch{.comm = comm});
}

}  // namespace gpusim::nccl
