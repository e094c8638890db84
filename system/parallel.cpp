#include "system/parallel.h"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace nccltap {

int worker_count() {
  // Each may have a file open.
  constexpr rlim_t kMostWorkers = 64;
  // Each reserves a stack and a heap, 72 MiB together, and the work needs the rest.
  constexpr rlim_t kBytesOfWorker = rlim_t{256} << 20;

  // A batch system may grant a few of a machine's many cores, and login nodes limit memory.
  cpu_set_t granted{};
  rlim_t workers = sched_getaffinity(0, sizeof granted, &granted) == 0
                       ? CPU_COUNT(&granted)
                       : std::thread::hardware_concurrency();
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; ::getrlimit(resource, &limit) == 0) {
      workers = std::min(workers, limit.rlim_cur / kBytesOfWorker);
    }
  }
  return static_cast<int>(std::clamp<rlim_t>(workers, 1, kMostWorkers));
}

void for_each_index(std::size_t count, int workers,
                    const std::function<void(std::size_t, int)>& task) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  std::size_t failed_index = count;
  const auto run = [&](std::size_t index, int worker) {
    try {
      task(index, worker);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (index < failed_index) {
        failed_index = index;
        failure = std::current_exception();
      }
    }
  };
  // Neighbours' data share cache lines, so each worker takes several in a row.
  constexpr std::size_t kTurns = 16;
  const std::size_t in_a_row = 1 + (count / (kTurns * std::max(workers, 1)));
  const auto work = [&](int worker) {
    for (std::size_t first = 0; (first = next.fetch_add(in_a_row)) < count;) {
      for (std::size_t index = first; index < std::min(first + in_a_row, count); ++index) {
        run(index, worker);
      }
    }
  };

  std::vector<std::jthread> threads;
  try {
    for (int worker = 1; worker < workers && std::cmp_less(worker, count); ++worker) {
      threads.emplace_back(work, worker);
    }
  } catch (const std::system_error&) {
    // Login nodes limit threads. Those that did start do all the work.
  }
  work(0);
  threads.clear();
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace nccltap
