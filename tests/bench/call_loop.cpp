// Calls NCCL in a loop, and prints what that cost as JSON.
//   call_loop cost THREADS       the median CPU time of a call
//   call_loop pace RATE CALLS    that many calls at RATE a second; with RATE 0, CALLS ms of rest

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <string>
#include <thread>
#include <vector>

#include "instant.h"
#include "nccltap.h"

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr int kCallsPerBurst = 2000;
constexpr int kWarmUpBursts = 30;
constexpr int kBursts = 101;

double nanoseconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return (static_cast<double>(time.tv_sec) * 1e9) + static_cast<double>(time.tv_nsec);
}

// The pauses let the background threads keep up, so that no call takes the cheap way of a drop.
void measure_cost(int threads) {
  std::vector<double> costs(static_cast<std::size_t>(threads) * kBursts);
  std::barrier together(threads);
  const auto work = [&](int number) {
    Endpoint endpoint(static_cast<char>(number));
    for (int burst = -kWarmUpBursts; burst < kBursts; ++burst) {
      std::this_thread::sleep_for(milliseconds(4));
      together.arrive_and_wait();
      for (int call = 0; call < kCallsPerBurst / 10; ++call) {
        endpoint.all_reduce();
      }
      const double start = nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
      for (int call = 0; call < kCallsPerBurst; ++call) {
        endpoint.all_reduce();
      }
      const double spent = nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
      if (burst >= 0) {
        costs[(number * kBursts) + burst] = spent / kCallsPerBurst;
      }
    }
  };
  std::vector<std::thread> running;
  running.reserve(threads);
  for (int number = 0; number < threads; ++number) {
    running.emplace_back(work, number);
  }
  std::ranges::for_each(running, &std::thread::join);
  std::ranges::sort(costs);
  std::printf("{\"ns_per_call\": %.2f}\n", costs[costs.size() / 2]);
}

double background_nanoseconds() {
  return nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID) - nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
}

void keep_pace(std::int64_t rate, std::int64_t calls) {
  Endpoint endpoint;
  // Start-up is not steady state.
  std::this_thread::sleep_for(milliseconds(500));
  const double background = background_nanoseconds();
  const Clock::time_point start = Clock::now();
  if (rate == 0) {
    std::this_thread::sleep_for(milliseconds(calls));
  }
  const std::int64_t per_millisecond = std::max<std::int64_t>(rate / 1000, 1);
  for (std::int64_t call = 0; rate > 0 && call < calls; ++call) {
    if (call % per_millisecond == 0) {
      std::this_thread::sleep_until(start + std::chrono::nanoseconds(call * 1'000'000'000 / rate));
    }
    endpoint.all_reduce();
  }
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  std::printf("{\"seconds\": %.4f, \"background_share\": %.6f}\n", seconds,
              (background_nanoseconds() - background) / 1e9 / seconds);
  std::fflush(stdout);
}

// As fast as the journal takes them, so that none is dropped however busy the machine is.
void keep_in_step(std::int64_t calls) {
  constexpr std::int64_t kCallsBetweenFlushes = 4000;
  Endpoint endpoint;
  for (std::int64_t call = 1; call <= calls; ++call) {
    endpoint.all_reduce();
    if (call % kCallsBetweenFlushes == 0) {
      nccltap_flush();
    }
  }
  std::puts("{}");
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "cost") {
    measure_cost(std::stoi(words[1]));
  } else if (words.size() == 3 && words[0] == "pace") {
    keep_pace(std::stoll(words[1]), std::stoll(words[2]));
  } else if (words.size() == 2 && words[0] == "flushed") {
    keep_in_step(std::stoll(words[1]));
  } else {
    std::fputs("usage: call_loop cost THREADS | pace RATE CALLS | flushed CALLS\n", stderr);
    return 2;
  }
  return 0;
}
