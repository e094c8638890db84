#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>

#include "collectors/host_clock.h"
#include "model/numbers.h"

namespace nccltap {

// Detached, named, and deaf to all signals, so that the job's go where they always went.
// Throws std::system_error.
void start_background_thread(const char* name, std::function<void()> body);

[[nodiscard]] std::int32_t current_thread_id();

// A counter that threads can wait on, always with a limit. Unlike a condition variable it takes
// relative times, which a replaced or stepped clock cannot stretch.
class WakeCounter {
 public:
  [[nodiscard]] std::uint32_t rings() const { return rings_.load(); }
  void ring();
  // Returns at once if it has rung since rings() gave `seen`.
  void wait(std::uint32_t seen, std::int64_t limit_ns);

  // Whether the condition came true in time. A suspension does not count as time: whoever we wait
  // for stood still as well.
  template <typename Condition>
  bool wait_until(std::int64_t limit_ns, Condition condition) {
    for (std::int64_t before = read_clock(CLOCK_MONOTONIC);;) {
      const std::uint32_t seen = rings();
      if (condition()) {
        return true;
      }
      const std::int64_t now = read_clock(CLOCK_MONOTONIC);
      const std::int64_t passed = now - std::exchange(before, now);
      limit_ns -= passed < kShortestSuspension ? passed : kLongestSleep;
      if (limit_ns <= 0) {
        return false;
      }
      wait(seen, std::min(limit_ns, kLongestSleep));
    }
  }

 private:
  static constexpr std::int64_t kLongestSleep = 100 * kMillisecond;
  static constexpr std::int64_t kShortestSuspension = kSecond;

  std::atomic<std::uint32_t> rings_{0};
  std::atomic<std::uint32_t> waiters_{0};
};

// Lets other threads ask a background loop for a fresh round, and wait for its end.
class Rounds {
 public:
  // For the loop.
  void begin() {
    wakes_seen_ = wake_.rings();
    begun_.fetch_add(1);
  }
  void end() {
    ended_.store(begun_.load());
    done_.ring();
  }
  void sleep(std::int64_t limit_ns) { wake_.wait(wakes_seen_, limit_ns); }

  // For the others.
  void wake() { wake_.ring(); }
  template <typename Condition>
  bool wake_and_wait(std::int64_t limit_ns, Condition condition) {
    wake();
    return done_.wait_until(limit_ns, condition);
  }
  // A condition: that a round has ended which began after this call.
  [[nodiscard]] auto fresh_round() const {
    return [this, before = begun_.load()] { return ended_.load() > before; };
  }
  bool run_one(std::int64_t limit_ns) { return wake_and_wait(limit_ns, fresh_round()); }

 private:
  WakeCounter wake_;
  WakeCounter done_;
  std::uint32_t wakes_seen_ = 0;
  std::atomic<std::uint64_t> begun_{0};
  std::atomic<std::uint64_t> ended_{0};
};

}  // namespace nccltap
