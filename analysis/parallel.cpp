#include "analysis/parallel.h"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <iterator>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace nccltap::analysis {

std::optional<std::size_t> memory_limit() {
  std::optional<std::size_t> least;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; ::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
      least = std::min<std::size_t>(least.value_or(limit.rlim_cur), limit.rlim_cur);
    }
  }
  return least;
}

int worker_count(const Options& options) {
  constexpr int kMostWorkers = 256;
  if (options.threads > 0) {
    return std::min(options.threads, kMostWorkers);
  }
  // A batch system may grant a few of a machine's many cores.
  cpu_set_t granted{};
  const int cores = sched_getaffinity(0, sizeof granted, &granted) == 0
                        ? CPU_COUNT(&granted)
                        : static_cast<int>(std::thread::hardware_concurrency());
  // Each thread reserves a stack and a heap, 72 MiB together, and the work needs the rest.
  constexpr std::size_t kBytesOfWorker = std::size_t{256} << 20;
  const std::size_t bytes = memory_limit().value_or(kMostWorkers * kBytesOfWorker);
  const auto most =
      static_cast<int>(std::clamp<std::size_t>(bytes / kBytesOfWorker, 1, kMostWorkers));
  return std::clamp(cores, 1, most);
}

void for_each_index(std::size_t count, int workers,
                    const std::function<void(std::size_t, int)>& task) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto work = [&](int worker) {
    try {
      for (std::size_t index = next++; index < count; index = next++) {
        task(index, worker);
      }
    } catch (...) {
      next = count;
      const std::lock_guard lock(mutex);
      if (!failure) {
        failure = std::current_exception();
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

void for_each_index_apart(std::size_t count, int workers,
                          const std::function<void(std::size_t, int)>& task) {
  struct alignas(64) Stretch {
    std::atomic<std::size_t> next;
    std::size_t end;
  };
  std::vector<Stretch> stretches(std::min<std::size_t>(workers, count));
  for (std::size_t part = 0; part < stretches.size(); ++part) {
    stretches[part].next = count * part / stretches.size();
    stretches[part].end = count * (part + 1) / stretches.size();
  }
  for_each_index(stretches.size(), workers, [&](std::size_t own, int worker) {
    for (std::size_t turn = 0; turn < stretches.size(); ++turn) {
      auto& [next, end] = stretches[(own + turn) % stretches.size()];
      for (std::size_t index = next++; index < end; index = next++) {
        task(index, worker);
      }
    }
  });
}

void side_by_side(int workers, std::initializer_list<std::function<void()>> tasks) {
  for_each_index(tasks.size(), workers,
                 [&](std::size_t index, int /*worker*/) { std::data(tasks)[index](); });
}

void Progress::report(double done, double total) const {
  if (options_.progress) {
    const double part = total > 0 ? std::min(done / total, 1.0) : 1;
    options_.progress(from_ + ((to_ - from_) * part));
  }
}

}  // namespace nccltap::analysis
