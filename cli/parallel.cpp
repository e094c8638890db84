#include "cli/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace nccltap::cli {

void for_each_index(std::size_t count, const std::function<void(std::size_t)>& work) {
  constexpr std::size_t kMostThreads = 64;
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto take_turns = [&] {
    for (std::size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        const std::lock_guard lock(mutex);
        failure = failure ? failure : std::current_exception();
      }
    }
  };

  const auto threads =
      std::min<std::size_t>({std::thread::hardware_concurrency(), kMostThreads, count});
  std::vector<std::jthread> others;
  while (others.size() + 1 < threads) {
    others.emplace_back(take_turns);
  }
  take_turns();
  others.clear();
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace nccltap::cli
