#pragma once

#include <array>
#include <cstdint>

#include "collectors/gpu/contexts.h"
#include "collectors/gpu/gpus.h"
#include "collectors/gpu/thread_events.h"
#include "collectors/waits/wait_marks.h"
#include "collectors/writer/entries.h"
#include "collectors/writer/mailboxes.h"

namespace nccltap {

// The events around one launch on one stream.
using Bracket = LaunchEntry;

// One thread's dealings with the driver: at most four calls a launch, and no lock. The path of an
// ordinary launch is inline, below.
class Brackets {
 public:
  Brackets(const HostClock& clock, Gpus& gpus, Mailbox& mailbox, bool measures_cost)
      : clock_(clock),
        gpus_(gpus),
        driver_(gpus.driver()),
        mailbox_(mailbox),
        measures_cost_(measures_cost),
        waits_(clock, gpus, mailbox, events_) {}

  [[nodiscard]] WaitMarks& waits() { return waits_; }

  // A bracket that is already in its place in the timer's queue, if that has room. No other may be
  // closed before it is.
  [[nodiscard]] Bracket& next_bracket() {
    Bracket* slot = mailbox_.launches.claim();
    return slot != nullptr ? *slot : spare_;
  }

  // Before NCCL launches. Its `watch` then says what will be known.
  void open(Bracket& bracket, std::int64_t id, GpuContext* context, gpu::Stream stream,
            bool is_picked, Ticks now);
  // Likewise before a graph's launch.
  void open_replay(Bracket& bracket, std::int64_t id, GpuContext* context, gpu::Stream stream,
                   bool is_picked, Ticks now) noexcept;
  // After it has, and hands the launch to the timer.
  void close(Bracket& bracket, Ticks now) noexcept;
  // For next_bracket(), which the timer owns afterwards: so the outcome is copied into the call.
  void close_next(Bracket& bracket, Ticks now, CallEntry& call);
  // Likewise, but from a later call, when the thread's context and the stream may have changed.
  void close_late(Bracket& bracket, Ticks now) noexcept;
  // Leaves the launch unwatched.
  void cancel(Bracket& bracket, Flags why = 0) noexcept;

  // Gives back the events that this thread holds.
  void release_all() noexcept { events_.release_all(); }

 private:
  static constexpr unsigned kKnownStreamBits = 7;

  struct KnownStream {
    gpu::Stream stream = nullptr;
    const GpuContext* context = nullptr;
  };

  [[nodiscard]] bool is_current(const GpuContext& context) const;
  void open_here(Bracket& bracket, GpuContext& context, gpu::Stream stream, bool is_timed);
  [[nodiscard]] bool record_end(Bracket& bracket, Ticks now);
  [[nodiscard]] bool can_record(Bracket& bracket, const GpuContext& context, gpu::Stream stream);

  // The rare cases.
  void open_elsewhere(Bracket& bracket, bool is_timed) noexcept;
  [[nodiscard]] bool record_end_elsewhere(const LaunchEntry& launch) const noexcept;
  [[nodiscard]] bool ask_if_in_context(KnownStream& known, gpu::Stream stream,
                                       const GpuContext& context) const noexcept;
  [[nodiscard]] std::uint32_t cost_since(Ticks start) const noexcept;

  const HostClock& clock_;
  const Gpus& gpus_;
  const gpu::Driver& driver_;
  Mailbox& mailbox_;
  bool measures_cost_;
  ThreadEvents events_;
  WaitMarks waits_;
  Bracket spare_{};
  std::array<KnownStream, 1U << kKnownStreamBits> known_streams_{};
};

[[gnu::always_inline]] inline void Brackets::open(Bracket& bracket, std::int64_t id,
                                                  GpuContext* context, gpu::Stream stream,
                                                  bool is_picked, Ticks now) {
  // Field by field: a copy of the whole would stall on the stores that built it.
  bracket.id = id;
  bracket.context = context;
  bracket.stream = stream;
  bracket.start = nullptr;
  bracket.end = nullptr;
  bracket.opened = now;
  bracket.watch = journal::Watch::unwatched;
  bracket.flags = 0;
  bracket.needs_push = false;
  bracket.is_picked = is_picked;
  bracket.is_replay = false;
  if (context == nullptr || !context->is_usable()) [[unlikely]] {
    return;
  }
  const bool is_timed = is_picked && gpus_.times_calls();
  // NCCL switches to its communicator's GPU by itself, so any context may be current.
  if (is_current(*context)) [[likely]] {
    open_here(bracket, *context, stream, is_timed);
  } else {
    open_elsewhere(bracket, is_timed);
  }
  if (measures_cost_) [[unlikely]] {
    bracket.cost = cost_since(now);
  }
}

[[gnu::always_inline]] inline bool Brackets::is_current(const GpuContext& context) const {
  gpu::Context current = nullptr;
  driver_.get_current(&current);
  return current == context.handle();
}

[[gnu::always_inline]] inline void Brackets::open_here(Bracket& bracket, GpuContext& context,
                                                       gpu::Stream stream, bool is_timed) {
  if (can_record(bracket, context, stream) &&
      !context.timing().mark_start(bracket, is_timed, events_)) [[unlikely]] {
    cancel(bracket, bracket.flags);
  }
}

// An event recorded during capture would become part of the job's graph.
[[gnu::always_inline]] inline bool Brackets::can_record(Bracket& bracket, const GpuContext& context,
                                                        gpu::Stream stream) {
  int capture_status = 0;
  if (const gpu::Result result = driver_.is_capturing(stream, &capture_status);
      result != gpu::kSuccess) [[unlikely]] {
    gpus_.notice_failure(result);
    return false;
  }
  if (capture_status != 0) [[unlikely]] {
    bracket.watch = journal::Watch::captured;
    return false;
  }
  const std::uintptr_t hash = reinterpret_cast<std::uintptr_t>(stream) * 0x9e3779b97f4a7c15;
  KnownStream& known = known_streams_[hash >> (64 - kKnownStreamBits)];
  if (known.stream == stream && known.context == &context) [[likely]] {
    return true;
  }
  return ask_if_in_context(known, stream, context);
}

[[gnu::always_inline]] inline void Brackets::close_next(Bracket& bracket, Ticks now,
                                                        CallEntry& call) {
  bool hands_over = false;
  if (&bracket == &spare_) [[unlikely]] {
    close(bracket, now);
  } else {
    hands_over = bracket.has_events() && record_end(bracket, now);
  }
  call.watch = bracket.watch;
  call.flags = call.first_flags | bracket.flags;
  if (hands_over) [[likely]] {
    mailbox_.launches.publish_done();
  }
}

[[gnu::always_inline]] inline bool Brackets::record_end(Bracket& bracket, Ticks now) {
  // An abort from another thread may have ended the context's last communicator meanwhile.
  const bool is_recorded = bracket.context->is_usable() &&
                           (bracket.needs_push ? record_end_elsewhere(bracket)
                                               : bracket.context->timing().mark_end(bracket));
  if (!is_recorded) [[unlikely]] {
    cancel(bracket);
    return false;
  }
  bracket.closed = now;
  waits_.place(bracket);
  if (measures_cost_) [[unlikely]] {
    bracket.cost += cost_since(now);
  }
  return true;
}

}  // namespace nccltap
