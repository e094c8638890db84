#pragma once

#include <cstddef>
#include <functional>

namespace nccltap {

// How many threads suit this process's share of cores and of memory.
[[nodiscard]] int worker_count();

// Calls `task(index, worker)` for each index below `count`, and returns when all have. Worker 0 is
// the calling thread. If some calls throw, the others still run, and the exception of the lowest
// index is thrown again here.
void for_each_index(std::size_t count, int workers,
                    const std::function<void(std::size_t, int)>& task);

inline void for_each_index(std::size_t count, const std::function<void(std::size_t)>& task) {
  for_each_index(count, worker_count(), [&](std::size_t index, int /*worker*/) { task(index); });
}

}  // namespace nccltap
