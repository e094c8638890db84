#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collectors/program/range_paths.h"
#include "collectors/writer/entries.h"
#include "journal/records.h"
#include "model/marks.h"

namespace nccltap {

// What the job says of itself: ranges, steps, pauses and memory. A range may open before the first
// NCCL call, so this is no part of the Tracer, and it starts no thread. Its lock is never held over
// I/O, and NCCL calls do not take it.
class ProgramMarks {
 public:
  // Ranges inside this many others are counted, so that their ends match, but not recorded.
  static constexpr std::size_t kDeepest = 32;

  struct Span {
    journal::Span record;
    std::string metadata;
  };

  // For the writer. Times are CLOCK_MONOTONIC.
  struct Batch {
    std::vector<const RangePaths::Path*> paths;
    std::vector<Span> spans;
    std::vector<journal::Memory> readings;
    // So far.
    std::int64_t dropped = 0;
  };

  // Never destroyed.
  [[nodiscard]] static ProgramMarks& of_process();
  // False until the first range, step or pause. All that a call pays where there are none.
  [[nodiscard]] static bool affect_calls() { return affect_calls_.load(std::memory_order_relaxed); }

  // Returns its category, which may be inherited.
  Category push(std::string_view name, Category category, std::string_view metadata);
  // Returns whether a range was open.
  bool pop();
  // Without a number, the one after the last. Returns it.
  std::uint32_t begin_step(std::optional<std::uint32_t> number);
  void end_step();
  void set_paused(bool paused);
  void add(const MemoryUse& use);

  [[nodiscard]] bool is_paused() const { return is_paused_.load(std::memory_order_relaxed); }
  // The open step, and this thread's innermost range.
  [[nodiscard]] CallOrigin place_here() const;

  // Takes what has ended, and a first word of what is still open.
  [[nodiscard]] Batch take();

 private:
  struct Open {
    Span span;
    const RangePaths::Path* path = nullptr;
    bool began_paused = false;
    bool is_announced = false;
  };

  struct Thread {
    ProgramMarks* owner = nullptr;
    bool is_taken = false;
    std::int32_t id = 0;
    std::size_t depth = 0;
    RangePaths::Index innermost = 0;
    std::int64_t last_time = 0;
    std::array<Open, kDeepest> ranges;
  };

  static void leave_thread(void* thread);
  static void forget_parent();

  [[nodiscard]] Thread& thread_here();
  void pop(Thread& thread);
  [[nodiscard]] Open open(Mark::Type type, std::int64_t now) const;
  void close(Open& open, std::int64_t now);
  void close_step(std::int64_t now);
  void announce(Open& open);

  static inline constinit std::atomic<ProgramMarks*> instance_{nullptr};
  static inline constinit std::atomic<bool> affect_calls_{false};
  // Initial-exec, so that reading it never allocates.
  static inline constinit thread_local Thread* here_ [[gnu::tls_model("initial-exec")]] = nullptr;

  std::atomic<bool> is_paused_{false};
  // As in CallOrigin.
  std::atomic<std::uint32_t> step_now_{0};

  std::mutex mutex_;
  RangePaths paths_;
  std::deque<Thread> threads_;
  std::optional<Open> step_;
  std::uint32_t next_step_ = 0;
  std::optional<Open> pause_;
  Batch pending_;
  std::int64_t dropped_ = 0;
};

}  // namespace nccltap
