#include "cli/parallel.h"

#include <algorithm>
#include <exception>
#include <mutex>

#include "analysis/parallel.h"

namespace nccltap::cli {

void for_each_index(std::size_t count, const std::function<void(std::size_t)>& work) {
  constexpr int kMostThreads = 64;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto try_one = [&](std::size_t index, int /*worker*/) {
    try {
      work(index);
    } catch (...) {
      const std::lock_guard lock(mutex);
      failure = failure ? failure : std::current_exception();
    }
  };
  analysis::for_each_index(count, std::min(analysis::worker_count({}), kMostThreads), try_one);
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace nccltap::cli
