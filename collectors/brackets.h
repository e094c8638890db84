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

// One thread's dealings with the driver: at most four calls a launch, and no lock.
class Brackets {
 public:
  Brackets(Tracer& tracer, Mailbox& mailbox);

  // Before NCCL launches. `launch.watch` then says what will be known.
  void open(Bracket& bracket, std::int64_t id, GpuContext* context, gpu::Stream stream,
            bool is_picked, Ticks now) noexcept;
  // After it has, and hands the launch to the timer.
  void close(Bracket& bracket, Ticks now) noexcept;
  // Likewise, but from a later call, when the thread's context and the stream may have changed.
  void close_late(Bracket& bracket, Ticks now) noexcept;
  // Leaves the launch unwatched.
  void cancel(Bracket& bracket) noexcept;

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
  [[nodiscard]] bool can_record(Bracket& bracket);
  [[nodiscard]] bool is_in_context(gpu::Stream stream, const GpuContext& context);
  void record_start(Bracket& bracket, bool is_picked);
  [[nodiscard]] gpu::Event take_event(GpuContext& context, EventKind kind);
  [[nodiscard]] gpu::Event refill_and_take(GpuContext& context, EventKind kind);
  void give_event(GpuContext& context, EventKind kind, gpu::Event event);
  void switch_to(GpuContext& context);
  static void release(Holding& holding);

  const Tracer& tracer_;
  const gpu::Driver& driver_;
  Mailbox& mailbox_;
  bool measures_cost_;
  Holding holding_;
  std::array<Holding, 16> other_holdings_{};
  std::size_t next_to_replace_ = 0;
  std::array<KnownStream, 128> known_streams_{};
};

}  // namespace nccltap
