#include "collectors/waits/wait_marks.h"

#include <algorithm>

#include "collectors/waits/blocking_streams.h"

namespace nccltap {
namespace {

// A prefetch follows a record that came a few launches earlier.
constexpr int kMostForksToForesee = 4;

gpu::Stream handle_of(const ComputeStream& gpu) {
  const StreamState* const stream = gpu.stream;
  return stream != nullptr ? stream->handle.get() : nullptr;
}

}  // namespace

void WaitMarks::place_slowly(LaunchEntry& launch, ComputeStream* gpu) noexcept {
  if (gpu == nullptr) {
    launch.placing = journal::Placing::behind;
    return;
  }
  WaitEntry entry{.id = launch.id, .context = launch.context};
  if (gpu->host_wait_end != 0) {
    entry.host_wait = {
        .start = gpu->host_wait_start, .end = gpu->host_wait_end, .gaps = gpu->host_wait_gaps};
    gpu->host_wait_end = 0;
  }
  if (!launch.is_replay && !StreamOrder::launch_on_compute(*gpu, launch.stream)) {
    const LaunchOrder order = gpus_.order().launch_elsewhere(*gpu, launch);
    launch.placing = order.placing;
    entry.after = order.after;
    if (order.placing == journal::Placing::forked && launch.is_picked) {
      find_fork(*gpu, order.fork, entry);
    }
  }
  const bool has_news =
      entry.point.event != nullptr || entry.host_wait.end != 0 || entry.after[0] != 0;
  if (has_news && !post(entry)) {
    give_back(*gpu, entry.point.event);
  }
}

void WaitMarks::find_fork(ComputeStream& gpu, Position position, WaitEntry& entry) {
  entry.compute_stream = handle_of(gpu);
  for (ForeseenFork& fork : gpu.foreseen) {
    if (position != 0 && fork.position == position) {
      entry.point = {.event = fork.event.exchange(nullptr), .called = fork.called};
      entry.was_foreseen = entry.point.event != nullptr;
    }
  }
  const bool is_marked_late = !entry.was_foreseen && position == gpu.position && gpu.is_at_record;
  if (is_marked_late) {
    entry.point = mark(gpu, false);
  }
  // In one queue a mark that comes after the launch cannot fire before that starts.
  if (gpus_.has_one_queue()) {
    gpu.turn_to_foresee = kEveryTurn;
    gpu.forks_to_foresee = kTurnMask;
    return;
  }
  if (is_marked_late && entry.point.event != nullptr) {
    return;
  }
  if (!entry.was_foreseen && position != 0) {
    gpu.turn_to_foresee = position & kTurnMask;
  }
  // With sampling, the launch that a record is for would seldom be picked.
  if (gpus_.sample_shift() == 0) {
    gpu.forks_to_foresee = std::min(gpu.forks_to_foresee + 1, kMostForksToForesee);
  }
}

void WaitMarks::foresee_fork(ComputeStream& gpu) noexcept {
  gpu.forks_to_foresee = gpu.forks_to_foresee - 1;
  const Point point = mark(gpu, true);
  const std::size_t turn = gpu.next_foreseen;
  gpu.next_foreseen = turn + 1;
  ForeseenFork& fork = gpu.foreseen[turn % gpu.foreseen.size()];
  fork.called = point.called;
  fork.position = gpu.position.get();
  give_back(gpu, fork.event.exchange(point.event));
}

void WaitMarks::join(const Joins& joins, JoinedBy by) noexcept {
  ComputeStream& gpu = *joins.gpu;
  const Point point =
      joins.is_worth_marking ? mark(gpu, by == JoinedBy::stream) : Point{.called = clock_.ticks()};
  std::size_t more = joins.count;
  for (const std::int64_t id : joins.launches()) {
    --more;
    if (!post({.id = id,
               .context = gpu.context,
               .compute_stream = handle_of(gpu),
               .point = more == 0 ? point : Point{},
               .joined_by = by,
               .more = static_cast<std::uint8_t>(more)})) {
      give_back(gpu, point.event);
      return;
    }
  }
}

Point WaitMarks::mark(ComputeStream& gpu, bool is_in_its_call) {
  Point point{.called = clock_.ticks()};
  ++gpu.markers;
  const StreamState* const stream = gpu.stream;
  GpuContext& context = *gpu.context.get();
  if (stream != nullptr && context.is_usable()) {
    const gpu::Stream handle = stream->handle;
    const bool would_reorder = gpu::is_default_stream(handle) && BlockingStreams::may_exist();
    if (is_in_its_call || (!would_reorder && handle != gpu::per_thread_stream())) {
      point.event = record(context, handle);
    }
  }
  --gpu.markers;
  return point;
}

gpu::Event WaitMarks::record(GpuContext& context, gpu::Stream stream) {
  const gpu::Driver& driver = gpus_.driver();
  gpu::Context current = nullptr;
  driver.get_current(&current);
  const gpu::ContextScope scope(driver, current != context.handle() ? context.handle() : nullptr);
  // An event recorded during capture would become part of the job's graph.
  if (int status = 0; driver.is_capturing(stream, &status) != gpu::kSuccess || status != 0) {
    return nullptr;
  }
  const EventKind kind = context.timing().point_kind();
  const gpu::Event event = events_.take(context, kind);
  if (event != nullptr && driver.record(event, stream) != gpu::kSuccess) {
    events_.give(context, kind, event);
    return nullptr;
  }
  return event;
}

void WaitMarks::give_back(const ComputeStream& gpu, gpu::Event event) {
  if (GpuContext& context = *gpu.context.get(); event != nullptr) {
    events_.give(context, context.timing().point_kind(), event);
  }
}

bool WaitMarks::post(const WaitEntry& entry) {
  WaitEntry* const place = mailbox_.waits.claim();
  if (place == nullptr) {
    gpus_.order().lose_track();
    return false;
  }
  *place = entry;
  mailbox_.waits.publish_done();
  return true;
}

}  // namespace nccltap
