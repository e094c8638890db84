#include "collectors/host_clock.h"

#include <dlfcn.h>

#include <array>
#include <cmath>
#include <limits>
#include <string_view>

#include "model/descriptor.h"

namespace nccltap {
namespace {

// The thread can be descheduled between two readings, so the tightest of a few counts.
constexpr int kReadingAttempts = 3;

// The kernel stops using the counter once it sees cores disagree, or the rate change.
bool kernel_trusts_counter() {
  const Descriptor file =
      open_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", O_RDONLY);
  std::array<char, 32> text{};
  if (file.get() < 0 || ::read(file.get(), text.data(), text.size() - 1) < 0) {
    return false;
  }
#ifdef __x86_64__
  return std::string_view(text.data()) == "tsc\n";
#elif defined(__aarch64__)
  return std::string_view(text.data()) == "arch_sys_counter\n";
#else
  return false;
#endif
}

// Under libfaketime and its kin, the counter does not follow the job's clock.
bool clock_is_libcs() {
  Dl_info clock{};
  Dl_info libc{};
  return dladdr(reinterpret_cast<void*>(&clock_gettime), &clock) != 0 &&
         dladdr(reinterpret_cast<void*>(&getpgid), &libc) != 0 && clock.dli_fbase == libc.dli_fbase;
}

}  // namespace

HostClock::HostClock(bool allow_cycle_counter)
    : uses_counter_(allow_cycle_counter && kernel_trusts_counter() && clock_is_libcs()) {
  std::int64_t tightest = std::numeric_limits<std::int64_t>::max();
  for (int attempt = 0; attempt < kReadingAttempts; ++attempt) {
    const std::int64_t before = read_clock(CLOCK_MONOTONIC);
    const std::int64_t unix_ns = read_clock(CLOCK_REALTIME);
    const std::int64_t width = read_clock(CLOCK_MONOTONIC) - before;
    if (width < tightest) {
      tightest = width;
      origin_ = before + (width / 2);
      start_unix_ns_ = unix_ns;
    }
  }
}

TickScale::TickScale(const HostClock& clock) : clock_(&clock) {
  if (clock.uses_counter()) {
    latest_ = base_ = next_base_ = read();
  }
}

TickScale::Reading TickScale::read() const {
  Reading best;
  Ticks tightest = std::numeric_limits<Ticks>::max();
  for (int attempt = 0; attempt < kReadingAttempts; ++attempt) {
    const Ticks before = clock_->ticks();
    const std::int64_t time = clock_->now();
    const Ticks width = clock_->ticks() - before;
    if (width < tightest) {
      tightest = width;
      best = {.ticks = before + (width / 2), .time = time};
    }
  }
  return best;
}

std::int64_t TickScale::update() {
  if (!clock_->uses_counter()) {
    return clock_->now();
  }
  latest_ = read();
  if (latest_.ticks > base_.ticks) {
    const double rate = static_cast<double>(latest_.time - base_.time) /
                        static_cast<double>(latest_.ticks - base_.ticks);
    // Suspend or migration moves one clock and not the other, which is no change of rate.
    const bool is_established = next_base_.time != base_.time;
    if (is_established && std::abs((rate / ns_per_tick_) - 1) > 0.01) {
      base_ = next_base_ = latest_;
    } else {
      ns_per_tick_ = rate;
    }
  } else {
    base_ = next_base_ = latest_;
  }
  if (latest_.time - next_base_.time > kSecond) {
    base_ = next_base_;
    next_base_ = latest_;
  }
  return latest_.time;
}

}  // namespace nccltap
