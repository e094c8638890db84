#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <random>
#include <thread>

#include "catch_compat.h"
#include "collectors/gpu/anchor_fit.h"
#include "collectors/gpu/sampling.h"
#include "collectors/plugin/gpu_timer_fit.h"
#include "collectors/threads.h"
#include "collectors/writer/chunk_queue.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

// What the driver says of two moments on the host's clock.
float elapsed_ms(std::int64_t from, std::int64_t to, double drift) {
  return static_cast<float>(static_cast<double>(to - from) * (1 + drift) / kMillisecond);
}

TEST_CASE("a suspension does not use up the limit of a wait") {
  WakeCounter bell;
  int looks = 0;
  const auto comes_true_after_suspension = [&] {
    if (++looks == 1) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1100));
    }
    bell.ring();
    return looks == 2;
  };
  CHECK(bell.wait_until(500 * kMillisecond, comes_true_after_suspension));
  CHECK_FALSE(bell.wait_until(kMillisecond, [] { return false; }));
}

TEST_CASE("anchors place events within 50 us for a day at 50 ppm, with minutes blocked") {
  constexpr double kDrift = 50e-6;
  std::mt19937 random(1);
  std::uniform_int_distribution<std::int64_t> slack(500, 8 * kMicrosecond);
  AnchorFit fit;
  std::int64_t anchor = 0;
  std::int64_t worst = 0;
  int dishonest = 0;
  for (std::int64_t second = 0; second < 86'400; ++second) {
    const std::int64_t fired = second * kSecond;
    // For one minute of each hour, anchors wait behind a kernel, and are seen late.
    const bool is_blocked = second % 3600 >= 3540;
    const Estimate bracket = Estimate::between(
        fired - slack(random), fired + (is_blocked ? 30 * kMillisecond : slack(random)));
    if (fit.is_improved_by(bracket)) {
      fit.add(bracket, elapsed_ms(anchor, fired, kDrift));
      anchor = fired;
    }
    const std::int64_t event = fired + (900 * kMillisecond);
    const Estimate placed = fit.place(elapsed_ms(anchor, event, kDrift));
    dishonest += std::abs(placed.time - event) > placed.error ? 1 : 0;
    // The first anchor alone cannot know the drift.
    worst = second == 0 ? 0 : std::max(worst, std::abs(placed.time - event));
  }
  CHECK(worst < 50 * kMicrosecond);
  CHECK(dishonest == 0);
}

TEST_CASE("a jump of one clock is not taken for drift") {
  AnchorFit fit;
  fit.add({.time = 0, .error = 1000}, std::nullopt);
  fit.add({.time = kSecond, .error = 1000}, 5000.0F);
  CHECK(fit.place(100.0F).time == kSecond + (100 * kMillisecond));
}

TEST_CASE("the plugin's clock is unsure after one late callback, and sure after many") {
  constexpr std::int64_t kOffset = 7 * kSecond;
  GpuTimerFit fit;
  const auto run_kernel = [&](std::int64_t start, std::int64_t delay) {
    fit.observe(start - kOffset, start + delay);
    fit.observe_kernel(start - kOffset, start - kMillisecond, start + delay);
    return fit.place(start - kOffset);
  };
  const Estimate first = run_kernel(10 * kSecond, 5 * kMillisecond);
  CHECK(first.error >= first.time - (10 * kSecond));
  for (std::int64_t later = 0; later < 2 * kMillisecond; later += 50 * kMicrosecond) {
    const Estimate in_burst = run_kernel((10 * kSecond) + later, (5 * kMillisecond) - later);
    CHECK(in_burst.error >= in_burst.time - (10 * kSecond) - later);
  }

  Estimate last;
  for (int kernel = 1; kernel <= 20; ++kernel) {
    last = run_kernel((10 * kSecond) + (kernel * 10 * kMillisecond), 3 * kMicrosecond);
  }
  CHECK(last.time == (10 * kSecond) + (200 * kMillisecond) + (3 * kMicrosecond));
  CHECK(last.error < 25 * kMicrosecond);
}

TEST_CASE("automatic sampling settles on the densest rate that costs under 1%") {
  // Each second: 10,000 launches, at 5 us when timed and 0.3 us when not. One in 8 would cost
  // 0.89%.
  SampleGovernor governor;
  unsigned shift = 0;
  std::int64_t now = 0;
  // Late in a run, most of the governor's windows hold one kind of launch only.
  std::int64_t seq = GENERATE(0, 1 << 20, (1 << 20) + 5000);
  const auto run_for_a_second = [&](std::int64_t launches) {
    for (const std::int64_t end = seq + launches; seq < end; ++seq) {
      const bool is_timed = is_picked(seq, shift);
      governor.count(is_timed, is_timed ? 5000 : 300);
      now += kSecond / launches;
      shift = governor.decide(now);
    }
  };
  for (int second = 0; second < 5; ++second) {
    run_for_a_second(10'000);
    CHECK(shift == 4);
  }
  run_for_a_second(100);
  CHECK(shift == 0);
}

TEST_CASE("a sparser rate picks only what a denser one does") {
  int strays = 0;
  for (std::int64_t seq = 0; seq < 200'000; ++seq) {
    for (unsigned shift = 1; shift <= kLargestSampleShift; ++shift) {
      strays += is_picked(seq, shift) && !is_picked(seq, shift - 1) ? 1 : 0;
    }
  }
  CHECK(strays == 0);
}

TEST_CASE("sampling picks its share wherever a run ends, in stretches of up to 1,024") {
  const unsigned shift = GENERATE(1U, 3U, 6U);
  const std::int64_t one_in = std::int64_t{1} << shift;
  std::int64_t picked = 0;
  std::int64_t stretch = 0;
  std::int64_t longest = 0;
  int ends_off_share = 0;
  for (std::int64_t seq = 0; seq < 1'000'000; ++seq) {
    stretch = is_picked(seq, shift) ? stretch + 1 : 0;
    picked += stretch > 0 ? 1 : 0;
    longest = std::max(longest, stretch);
    const bool has_share = picked * one_in > seq && 2 * (picked - 1) * one_in <= 3 * seq;
    ends_off_share += has_share ? 0 : 1;
  }
  CHECK(ends_off_share == 0);
  CHECK(longest == 1024);
}

TEST_CASE("a queue shows a begun entry, refuses when its pool is empty, and recovers") {
  ChunkQueue<int>::ChunkPool pool(2);
  ChunkQueue<int> queue(pool);
  *queue.claim() = 7;
  queue.publish_begun();
  queue.look();
  REQUIRE(*queue.front() == 7);
  CHECK_FALSE(queue.front_is_done());

  std::uint32_t held = 0;
  for (; queue.claim() != nullptr; ++held) {
    queue.publish_done();
  }
  CHECK(held == 2 * Chunk<int>::kEntries);
  for (queue.look(); queue.front() != nullptr; queue.pop()) {
    --held;
  }
  CHECK(held == 0);
  CHECK(queue.claim() != nullptr);
}

TEST_CASE("a queue carries every entry in order from one thread to another") {
  constexpr int kCount = 200'000;
  ChunkQueue<int>::ChunkPool pool(4);
  ChunkQueue<int> queue(pool);
  const std::jthread producer([&] {
    for (int next = 0; next < kCount;) {
      if (int* entry = queue.claim()) {
        *entry = next++;
        queue.publish_done();
      } else {
        std::this_thread::yield();
      }
    }
  });
  int out_of_place = 0;
  for (int expected = 0; expected < kCount; std::this_thread::yield()) {
    for (queue.look(); const int* entry = queue.front(); queue.pop()) {
      out_of_place += *entry == expected++ ? 0 : 1;
    }
  }
  CHECK(out_of_place == 0);
}

}  // namespace
}  // namespace nccltap
