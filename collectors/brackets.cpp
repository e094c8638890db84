#include "collectors/brackets.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "collectors/tracer.h"

namespace nccltap {

using journal::Watch;

Brackets::Brackets(Tracer& tracer, Mailbox& mailbox)
    : clock_(tracer.clock),
      driver_(tracer.driver()),
      mailbox_(mailbox),
      measures_cost_(tracer.config.sample_automatically) {}

void Brackets::open_elsewhere(Bracket& bracket, bool is_picked) noexcept {
  bracket.needs_push = true;
  const gpu::ContextScope scope(driver_, bracket.context->handle());
  open_here(bracket, *bracket.context, bracket.stream, is_picked);
}

bool Brackets::record_end_elsewhere(const LaunchEntry& launch) const noexcept {
  const gpu::ContextScope scope(driver_, launch.context->handle());
  return driver_.record(launch.end, launch.stream) == gpu::kSuccess;
}

// A green context's stream is not, and that context may end at any time.
bool Brackets::ask_if_in_context(KnownStream& known, gpu::Stream stream,
                                 const GpuContext& context) const noexcept {
  gpu::Context owner = nullptr;
  if (!gpu::is_default_stream(stream) && driver_.stream_context != nullptr &&
      driver_.stream_context(stream, &owner) == gpu::kSuccess && owner != context.handle()) {
    return false;
  }
  known = {.stream = stream, .context = &context};
  return true;
}

std::uint32_t Brackets::cost_since(Ticks start) const noexcept {
  return static_cast<std::uint32_t>(
      std::clamp<Ticks>(clock_.ticks() - start, 0, std::numeric_limits<std::int32_t>::max()));
}

void Brackets::close(Bracket& bracket, Ticks now) noexcept {
  if (!bracket.has_events()) {
    return;
  }
  LaunchEntry* entry = mailbox_.launches.claim();
  if (entry == nullptr) {
    cancel(bracket, flag::kPoolEmpty);
  } else if (record_end(bracket, now)) {
    *entry = bracket;
    mailbox_.launches.publish_done();
  }
}

void Brackets::close_late(Bracket& bracket, Ticks now) noexcept {
  const GpuContext& context = *bracket.context;
  if (!context.is_usable()) {
    cancel(bracket);
    return;
  }
  const gpu::ContextScope scope(driver_, is_current(context) ? nullptr : context.handle());
  bracket.needs_push = false;
  Bracket probe = bracket;
  if (can_record(probe, context, bracket.stream)) {
    close(bracket, now);
  } else {
    cancel(bracket);
  }
}

void Brackets::cancel(Bracket& bracket, Flags why) noexcept {
  for (gpu::Event* event : {&bracket.start, &bracket.end}) {
    if (*event != nullptr) {
      give_event(*bracket.context, kind_for(bracket.watch), std::exchange(*event, nullptr));
    }
  }
  bracket.watch = Watch::unwatched;
  bracket.flags = why;
  known_streams_ = {};
}

gpu::Event Brackets::take_event(GpuContext& context, EventKind kind) noexcept {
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
