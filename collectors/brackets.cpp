#include "collectors/brackets.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "collectors/tracer.h"

namespace nccltap {
namespace {

using journal::Watch;

EventKind kind_for(Watch watch) {
  return watch == Watch::timed ? EventKind::timed : EventKind::untimed;
}

std::uint32_t as_cost(Ticks ticks) {
  return static_cast<std::uint32_t>(
      std::clamp<Ticks>(ticks, 0, std::numeric_limits<std::int32_t>::max()));
}

}  // namespace

Brackets::Brackets(Tracer& tracer, Mailbox& mailbox)
    : tracer_(tracer),
      driver_(tracer.driver()),
      mailbox_(mailbox),
      measures_cost_(tracer.config.sample_automatically) {}

void Brackets::open(Bracket& bracket, std::int64_t id, GpuContext* context, gpu::Stream stream,
                    bool is_picked, Ticks now) noexcept {
  bracket = {.launch = {.id = id,
                        .context = context,
                        .stream = stream,
                        .opened = now,
                        .watch = Watch::unwatched}};
  if (context == nullptr || !context->is_usable()) [[unlikely]] {
    return;
  }
  // NCCL switches to its communicator's GPU by itself, so any context may be current.
  bracket.needs_push = !is_current(*context);
  const gpu::ContextScope scope(driver_, bracket.needs_push ? context->handle() : nullptr);
  if (can_record(bracket)) [[likely]] {
    record_start(bracket, is_picked);
  }
  if (measures_cost_) [[unlikely]] {
    bracket.launch.cost = as_cost(tracer_.clock.ticks() - now);
  }
}

bool Brackets::is_current(const GpuContext& context) const {
  gpu::Context current = nullptr;
  driver_.get_current(&current);
  return current == context.handle();
}

// An event recorded during capture would become part of the job's graph.
bool Brackets::can_record(Bracket& bracket) {
  LaunchEntry& launch = bracket.launch;
  int capture_status = 0;
  if (driver_.is_capturing(launch.stream, &capture_status) != gpu::kSuccess) [[unlikely]] {
    return false;
  }
  if (capture_status != 0) [[unlikely]] {
    launch.watch = Watch::captured;
    return false;
  }
  return gpu::is_default_stream(launch.stream) || is_in_context(launch.stream, *launch.context);
}

// A green context's stream is not, and that context may end at any time.
bool Brackets::is_in_context(gpu::Stream stream, const GpuContext& context) {
  const std::uintptr_t hash = reinterpret_cast<std::uintptr_t>(stream) * 0x9e3779b97f4a7c15;
  KnownStream& known = known_streams_[(hash >> 32) % known_streams_.size()];
  if (known.stream == stream && known.context == &context) [[likely]] {
    return true;
  }
  gpu::Context owner = nullptr;
  if (driver_.stream_context != nullptr &&
      driver_.stream_context(stream, &owner) == gpu::kSuccess && owner != context.handle()) {
    return false;
  }
  known = {.stream = stream, .context = &context};
  return true;
}

void Brackets::record_start(Bracket& bracket, bool is_picked) {
  LaunchEntry& launch = bracket.launch;
  GpuContext& context = *launch.context;
  const Timing timing = tracer_.timing();
  const bool wants_start = is_picked && timing != Timing::kernel;
  if (wants_start) {
    launch.watch = timing == Timing::events ? Watch::timed : Watch::polled;
  } else {
    launch.watch = Watch::end_only;
    bracket.flags = flag::kUnsampled;
  }

  const EventKind kind = kind_for(launch.watch);
  launch.end = take_event(context, kind);
  launch.start = wants_start && launch.end != nullptr ? take_event(context, kind) : nullptr;
  if (launch.end == nullptr || (wants_start && launch.start == nullptr)) [[unlikely]] {
    cancel(bracket);
    bracket.flags = flag::kPoolEmpty;
  } else if (wants_start && driver_.record(launch.start, launch.stream) != gpu::kSuccess)
      [[unlikely]] {
    cancel(bracket);
  }
}

void Brackets::close(Bracket& bracket, Ticks now) noexcept {
  if (!bracket.has_events()) [[unlikely]] {
    return;
  }
  LaunchEntry& launch = bracket.launch;
  LaunchEntry* entry = mailbox_.launches.claim();
  // An abort from another thread may have ended the context's last communicator meanwhile.
  bool is_recorded = entry != nullptr && launch.context->is_usable();
  if (is_recorded) [[likely]] {
    const gpu::ContextScope scope(driver_, bracket.needs_push ? launch.context->handle() : nullptr);
    is_recorded = driver_.record(launch.end, launch.stream) == gpu::kSuccess;
  }
  if (!is_recorded) [[unlikely]] {
    cancel(bracket);
    bracket.flags = entry == nullptr ? flag::kPoolEmpty : 0;
    return;
  }
  *entry = launch;
  entry->closed = now;
  if (measures_cost_) [[unlikely]] {
    entry->cost += as_cost(tracer_.clock.ticks() - now);
  }
  mailbox_.launches.publish_done();
}

void Brackets::close_late(Bracket& bracket, Ticks now) noexcept {
  const GpuContext& context = *bracket.launch.context;
  if (!context.is_usable()) {
    cancel(bracket);
    return;
  }
  const gpu::ContextScope scope(driver_, is_current(context) ? nullptr : context.handle());
  bracket.needs_push = false;
  Bracket probe = bracket;
  if (can_record(probe)) {
    close(bracket, now);
  } else {
    cancel(bracket);
  }
}

void Brackets::cancel(Bracket& bracket) noexcept {
  LaunchEntry& launch = bracket.launch;
  for (gpu::Event* event : {&launch.start, &launch.end}) {
    if (*event != nullptr) {
      give_event(*launch.context, kind_for(launch.watch), std::exchange(*event, nullptr));
    }
  }
  launch.watch = Watch::unwatched;
  bracket.flags = 0;
  known_streams_ = {};
}

gpu::Event Brackets::take_event(GpuContext& context, EventKind kind) {
  EventBatch* batch = holding_.batches[static_cast<std::size_t>(kind)];
  if (holding_.context != &context || batch == nullptr || batch->size == 0) [[unlikely]] {
    return refill_and_take(context, kind);
  }
  return batch->events[--batch->size];
}

[[gnu::noinline]] gpu::Event Brackets::refill_and_take(GpuContext& context, EventKind kind) {
  switch_to(context);
  EventBatch*& batch = holding_.batches[static_cast<std::size_t>(kind)];
  if (batch != nullptr && batch->size == 0) {
    context.give_batch(kind, std::exchange(batch, nullptr));
  }
  if (batch == nullptr) {
    batch = context.take_batch(kind);
  }
  return batch != nullptr ? batch->events[--batch->size] : nullptr;
}

void Brackets::give_event(GpuContext& context, EventKind kind, gpu::Event event) {
  switch_to(context);
  EventBatch*& batch = holding_.batches[static_cast<std::size_t>(kind)];
  if (batch != nullptr && batch->size == EventBatch::kCapacity) {
    context.give_batch(kind, std::exchange(batch, nullptr));
  }
  if (batch == nullptr) {
    batch = context.empty_batch();
  }
  if (batch != nullptr) {
    batch->events[batch->size++] = event;
  }
}

void Brackets::switch_to(GpuContext& context) {
  if (holding_.context == &context) {
    return;
  }
  auto* other = std::ranges::find(other_holdings_, &context, &Holding::context);
  if (other == other_holdings_.end()) {
    other = &other_holdings_[next_to_replace_++ % other_holdings_.size()];
    release(*other);
    other->context = &context;
  }
  std::swap(holding_, *other);
}

void Brackets::release(Holding& holding) {
  for (const EventKind kind : {EventKind::timed, EventKind::untimed}) {
    if (EventBatch* batch = holding.batches[static_cast<std::size_t>(kind)]) {
      holding.context->give_batch(kind, batch);
    }
  }
  holding = {};
}

void Brackets::release_all() noexcept {
  release(holding_);
  std::ranges::for_each(other_holdings_, release);
}

}  // namespace nccltap
