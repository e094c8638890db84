#pragma once

#include <array>
#include <cstdint>

#include "collectors/entries.h"
#include "collectors/gpu_contexts.h"
#include "collectors/mailboxes.h"

namespace nccltap {

class Tracer;

// The events around one launch on one stream.
struct Bracket {
  LaunchEntry launch{};
  Flags flags = 0;
  // Its context was not the current one.
  bool needs_push = false;

  [[nodiscard]] bool has_events() const { return launch.end != nullptr; }
};

// One thread's dealings with the driver: at most four calls a launch, and no lock. The path of an
// ordinary launch is inline, below.
class Brackets {
 public:
  Brackets(Tracer& tracer, Mailbox& mailbox);

  // Before NCCL launches. `launch.watch` then says what will be known.
  void open(Bracket& bracket, std::int64_t id, GpuContext* context, gpu::Stream stream,
            bool is_picked, Ticks now);
  // After it has, and hands the launch to the timer.
  void close(Bracket& bracket, Ticks now);
  // Likewise, but from a later call, when the thread's context and the stream may have changed.
  void close_late(Bracket& bracket, Ticks now) noexcept;
  // Leaves the launch unwatched.
  void cancel(Bracket& bracket, Flags why = 0) noexcept;

  // Gives back the events that this thread holds.
  void release_all() noexcept;

 private:
  struct Holding {
    GpuContext* context = nullptr;
    std::array<EventBatch*, 2> batches{};
  };

  struct KnownStream {
    gpu::Stream stream = nullptr;
    const GpuContext* context = nullptr;
  };

  [[nodiscard]] bool is_current(const GpuContext& context) const;
  void open_here(Bracket& bracket, bool is_picked);
  [[nodiscard]] bool can_record(Bracket& bracket);
  [[nodiscard]] gpu::Event take_event(GpuContext& context, EventKind kind);

  // The rare cases.
  void open_elsewhere(Bracket& bracket, bool is_picked) noexcept;
  [[nodiscard]] bool record_end_elsewhere(const LaunchEntry& launch) const noexcept;
  [[nodiscard]] bool ask_if_in_context(KnownStream& known, gpu::Stream stream,
                                       const GpuContext& context) const noexcept;
  [[nodiscard]] std::uint32_t cost_since(Ticks start) const noexcept;
  [[nodiscard]] gpu::Event refill_and_take(GpuContext& context, EventKind kind) noexcept;
  void give_event(GpuContext& context, EventKind kind, gpu::Event event);
  void switch_to(GpuContext& context);
  static void release(Holding& holding);

  const HostClock& clock_;
  const gpu::Driver& driver_;
  Mailbox& mailbox_;
  bool measures_cost_;
  Holding holding_;
  std::array<Holding, 16> other_holdings_{};
  std::size_t next_to_replace_ = 0;
  std::array<KnownStream, 128> known_streams_{};
};

[[gnu::always_inline]] inline void Brackets::open(Bracket& bracket, std::int64_t id,
                                                  GpuContext* context, gpu::Stream stream,
                                                  bool is_picked, Ticks now) {
  // Field by field, here and in close(): a copy of the whole would stall on the stores just made.
  LaunchEntry& launch = bracket.launch;
  launch.id = id;
  launch.context = context;
  launch.stream = stream;
  launch.start = nullptr;
  launch.end = nullptr;
  launch.opened = now;
  launch.watch = journal::Watch::unwatched;
  bracket.flags = 0;
  bracket.needs_push = false;
  if (context == nullptr || !context->is_usable()) [[unlikely]] {
    return;
  }
  // NCCL switches to its communicator's GPU by itself, so any context may be current.
  if (is_current(*context)) [[likely]] {
    open_here(bracket, is_picked);
  } else {
    open_elsewhere(bracket, is_picked);
  }
  if (measures_cost_) [[unlikely]] {
    bracket.launch.cost = cost_since(now);
  }
}

[[gnu::always_inline]] inline bool Brackets::is_current(const GpuContext& context) const {
  gpu::Context current = nullptr;
  driver_.get_current(&current);
  return current == context.handle();
}

[[gnu::always_inline]] inline void Brackets::open_here(Bracket& bracket, bool is_picked) {
  if (!can_record(bracket)) [[unlikely]] {
    return;
  }
  LaunchEntry& launch = bracket.launch;
  GpuContext& context = *launch.context;
  launch.watch = is_picked ? context.picked_watch() : journal::Watch::end_only;
  const bool wants_start = launch.watch != journal::Watch::end_only;
  const EventKind kind = kind_for(launch.watch);
  launch.end = take_event(context, kind);
  if (wants_start) {
    launch.start = take_event(context, kind);
  } else {
    bracket.flags = flag::kUnsampled;
  }
  if (launch.end == nullptr || (wants_start && launch.start == nullptr)) [[unlikely]] {
    cancel(bracket, flag::kPoolEmpty);
  } else if (wants_start && driver_.record(launch.start, launch.stream) != gpu::kSuccess)
      [[unlikely]] {
    cancel(bracket);
  }
}

// An event recorded during capture would become part of the job's graph.
[[gnu::always_inline]] inline bool Brackets::can_record(Bracket& bracket) {
  LaunchEntry& launch = bracket.launch;
  int capture_status = 0;
  if (driver_.is_capturing(launch.stream, &capture_status) != gpu::kSuccess) [[unlikely]] {
    return false;
  }
  if (capture_status != 0) [[unlikely]] {
    launch.watch = journal::Watch::captured;
    return false;
  }
  if (gpu::is_default_stream(launch.stream)) {
    return true;
  }
  const std::uintptr_t hash = reinterpret_cast<std::uintptr_t>(launch.stream) * 0x9e3779b97f4a7c15;
  KnownStream& known = known_streams_[(hash >> 32) % known_streams_.size()];
  return (known.stream == launch.stream && known.context == launch.context) ||
         ask_if_in_context(known, launch.stream, *launch.context);
}

[[gnu::always_inline]] inline gpu::Event Brackets::take_event(GpuContext& context, EventKind kind) {
  EventBatch* batch = holding_.batches[static_cast<std::size_t>(kind)];
  if (holding_.context != &context || batch == nullptr || batch->size == 0) [[unlikely]] {
    return refill_and_take(context, kind);
  }
  return batch->events[--batch->size];
}

[[gnu::always_inline]] inline void Brackets::close(Bracket& bracket, Ticks now) {
  if (!bracket.has_events()) [[unlikely]] {
    return;
  }
  const LaunchEntry& launch = bracket.launch;
  LaunchEntry* entry = mailbox_.launches.claim();
  if (entry == nullptr) [[unlikely]] {
    cancel(bracket, flag::kPoolEmpty);
    return;
  }
  // An abort from another thread may have ended the context's last communicator meanwhile.
  const bool is_recorded =
      launch.context->is_usable() &&
      (bracket.needs_push ? record_end_elsewhere(launch)
                          : driver_.record(launch.end, launch.stream) == gpu::kSuccess);
  if (!is_recorded) [[unlikely]] {
    cancel(bracket);
    return;
  }
  entry->id = launch.id;
  entry->context = launch.context;
  entry->stream = launch.stream;
  entry->start = launch.start;
  entry->end = launch.end;
  entry->opened = launch.opened;
  entry->closed = now;
  entry->watch = launch.watch;
  if (measures_cost_) [[unlikely]] {
    entry->cost = launch.cost + cost_since(now);
  }
  mailbox_.launches.publish_done();
}

}  // namespace nccltap
