#include "collectors/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <memory>
#include <system_error>
#include <utility>

#include "collectors/shield.h"

namespace nccltap {
namespace {

void* run_body(void* argument) {
  const std::unique_ptr<std::function<void()>> body(static_cast<std::function<void()>*>(argument));
  shielded(*body);
  return nullptr;
}

}  // namespace

void start_background_thread(const char* name, std::function<void()> body) {
  auto argument = std::make_unique<std::function<void()>>(std::move(body));
  // The new thread inherits the mask, so it is never open to a signal.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, run_body, argument.get());
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot start a thread");
  }
  [[maybe_unused]] const void* const owned_by_the_thread = argument.release();
  pthread_setname_np(thread, name);
  pthread_detach(thread);
}

std::int32_t current_thread_id() {
  return static_cast<std::int32_t>(syscall(SYS_gettid));
}

void WakeCounter::ring() {
  rings_.fetch_add(1);
  if (waiters_.load() != 0) {
    syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }
}

void WakeCounter::wait(std::uint32_t seen, std::int64_t limit_ns) {
  const timespec limit{.tv_sec = limit_ns / kSecond, .tv_nsec = limit_ns % kSecond};
  waiters_.fetch_add(1);
  syscall(SYS_futex, &rings_, FUTEX_WAIT_PRIVATE, seen, &limit, nullptr, 0);
  waiters_.fetch_sub(1);
}

}  // namespace nccltap
