#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "collectors/host_clock.h"
#include "collectors/pool.h"

namespace nccltap {

struct alignas(kCacheLine) RowCounter {
  [[nodiscard]] std::int64_t take(std::int64_t count = 1) {
    return next.fetch_add(count, std::memory_order_relaxed);
  }

  std::atomic<std::int64_t> next{0};
};

// One thread's ids. They have no holes and follow time, except while several threads call so fast
// that they would fight over the counter: then each takes a run of them.
class RowIds {
 public:
  explicit RowIds(RowCounter& counter) : counter_(counter) {}

  [[nodiscard]] std::int64_t take(Ticks now) {
    if (next_ == end_ || now > expiry_) {
      take_run(now);
    }
    return next_++;
  }

 private:
  // About a microsecond or two, which no real NCCL call undercuts.
  static constexpr Ticks kRapidCall = 2000;
  static constexpr std::int64_t kLongestRun = 256;

  void take_run(Ticks now) {
    const std::int64_t length = now <= expiry_ && met_rival_ ? std::min(2 * run_, kLongestRun) : 1;
    const std::int64_t first = counter_.take(length);
    met_rival_ = first != end_ || run_ > 1;
    run_ = length;
    next_ = first;
    end_ = first + length;
    expiry_ = now + (length * kRapidCall);
  }

  RowCounter& counter_;
  std::int64_t next_ = 0;
  std::int64_t end_ = 0;
  std::int64_t run_ = 1;
  Ticks expiry_ = 0;
  bool met_rival_ = false;
};

}  // namespace nccltap
