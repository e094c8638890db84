#include "core/lock.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

namespace gpusim {
namespace {

std::mutex model_mutex;
std::atomic<int> waiters{0};

}  // namespace

void lock_model() {
  // A thread that polls in a tight loop would otherwise retake the mutex before a sleeper wakes.
  if (waiters.load(std::memory_order_relaxed) > 0)
    sched_yield();
  // Most holders are gone in far less time than a sleep takes.
  for (int attempt = 0; attempt < 100; ++attempt) {
    if (model_mutex.try_lock())
      return;
  }
  waiters.fetch_add(1, std::memory_order_relaxed);
  model_mutex.lock();
  waiters.fetch_sub(1, std::memory_order_relaxed);
}

void unlock_model() {
  model_mutex.unlock();
}

void reset_lock_after_fork() {
  waiters = 0;
}

void back_off(Time waiting_since) {
  const Unlocked unlocked;
  sleep_for(std::clamp((now() - waiting_since) / 8, 10 * kMicrosecond, kMillisecond));
}

void wait_until(const std::function<bool()>& done) {
  const Time since = now();
  while (!done())
    back_off(since);
}

void start_thread(const char* name, std::function<void()> body) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  std::thread([name, body = std::move(body)] {
    prctl(PR_SET_NAME, name);
    prctl(PR_SET_TIMERSLACK, kMicrosecond);
    body();
  }).detach();
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace gpusim
