// Shifts the clocks that a process reads, and shifts its deadlines back for the kernel.
#include "loader/host_clock.h"

#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <cstdarg>
#include <ctime>

#include "loader/next.h"
#include "loader/per_rank.h"

namespace {

constexpr std::int64_t kSecond = 1'000'000'000;

std::atomic<std::int64_t> skipped{0};

std::int64_t shift_of(clockid_t clock) {
  switch (clock) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
      return skipped + gpusim_host_skew();
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_BOOTTIME:
      return skipped;
    default:
      return 0;
  }
}

timespec shifted(timespec time, std::int64_t shift) {
  const std::int64_t nanoseconds = time.tv_nsec + shift % kSecond + kSecond;
  time.tv_sec += shift / kSecond + nanoseconds / kSecond - 1;
  time.tv_nsec = nanoseconds % kSecond;
  return time.tv_sec < 0 ? timespec{} : time;
}

// A deadline on the kernel's own clock.
class TrueDeadline {
 public:
  TrueDeadline(clockid_t clock, const timespec* deadline) : given_(deadline) {
    if (deadline && shift_of(clock) != 0) {
      corrected_ = shifted(*deadline, -shift_of(clock));
      given_ = &corrected_;
    }
  }

  const timespec* get() const { return given_; }

 private:
  const timespec* given_;
  timespec corrected_{};
};

// A condition variable does not tell its clock, but no machine has been up for thirty years.
clockid_t guess_clock(const timespec* deadline) {
  return deadline->tv_sec > 1'000'000'000 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" {

std::int64_t gpusim_host_skew() {
  static const std::int64_t skew = [] {
    const std::string_view microseconds = gpusim::value_for_this_rank("GPUSIM_SKEW_US");
    std::int64_t value = 0;
    std::from_chars(microseconds.begin(), microseconds.end(), value);
    return value * 1000;
  }();
  return skew;
}

void gpusim_host_skip(std::int64_t nanoseconds) {
  skipped += nanoseconds;
}

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto next = GPUSIM_NEXT(clock_gettime);
  const int result = next(clock, time);
  if (result == 0)
    *time = shifted(*time, shift_of(clock));
  return result;
}

int gettimeofday(timeval* time, void* /*zone*/) noexcept {
  timespec precise{};
  clock_gettime(CLOCK_REALTIME, &precise);
  *time = {precise.tv_sec, precise.tv_nsec / 1000};
  return 0;
}

time_t time(time_t* seconds) noexcept {
  timespec precise{};
  clock_gettime(CLOCK_REALTIME, &precise);
  if (seconds)
    *seconds = precise.tv_sec;
  return precise.tv_sec;
}

int clock_nanosleep(clockid_t clock, int flags, const timespec* time, timespec* left) {
  static const auto next = GPUSIM_NEXT(clock_nanosleep);
  const TrueDeadline deadline(clock, time);
  return next(clock, flags, flags == TIMER_ABSTIME ? deadline.get() : time, left);
}

int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* at) {
  static const auto next = GPUSIM_NEXT(pthread_cond_timedwait);
  return next(condition, mutex, TrueDeadline(guess_clock(at), at).get());
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* at) {
  static const auto next = GPUSIM_NEXT(pthread_cond_clockwait);
  return next(condition, mutex, clock, TrueDeadline(clock, at).get());
}

int pthread_mutex_timedlock(pthread_mutex_t* mutex, const timespec* at) noexcept {
  static const auto next = GPUSIM_NEXT(pthread_mutex_timedlock);
  return next(mutex, TrueDeadline(CLOCK_REALTIME, at).get());
}

int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock, const timespec* at) noexcept {
  static const auto next = GPUSIM_NEXT(pthread_mutex_clocklock);
  return next(mutex, clock, TrueDeadline(clock, at).get());
}

int pthread_timedjoin_np(pthread_t thread, void** result, const timespec* at) {
  static const auto next = GPUSIM_NEXT(pthread_timedjoin_np);
  return next(thread, result, TrueDeadline(CLOCK_REALTIME, at).get());
}

int sem_timedwait(sem_t* semaphore, const timespec* at) {
  static const auto next = GPUSIM_NEXT(sem_timedwait);
  return next(semaphore, TrueDeadline(CLOCK_REALTIME, at).get());
}

int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* at) {
  static const auto next = GPUSIM_NEXT(sem_clockwait);
  return next(semaphore, clock, TrueDeadline(clock, at).get());
}

// The C++ library's futures and semaphores wait on a futex directly.
long syscall(long number, ...) noexcept {
  // Not a guarded static: waiting for its guard would call this function again.
  static std::atomic<decltype(&syscall)> next{nullptr};
  if (!next)
    next = GPUSIM_NEXT(syscall);

  std::array<long, 6> arguments{};
  va_list list;
  va_start(list, number);
  for (long& argument : arguments)
    argument = va_arg(list, long);
  va_end(list);

  auto& [address, operation, value, timeout, address2, value3] = arguments;
  const bool has_deadline = number == SYS_futex && (operation & 0x7f) == FUTEX_WAIT_BITSET;
  const clockid_t clock =
      (operation & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  const TrueDeadline deadline(clock, has_deadline ? reinterpret_cast<timespec*>(timeout) : nullptr);
  if (has_deadline)
    timeout = reinterpret_cast<long>(deadline.get());
  return next.load()(number, address, operation, value, timeout, address2, value3);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
