#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>

#include "analysis/options.h"

namespace nccltap::analysis {

// In bytes: the lesser of `ulimit -v` and `-d`, which login nodes set.
[[nodiscard]] std::optional<std::size_t> memory_limit();

[[nodiscard]] int worker_count(const Options& options);

// Calls `task(index, worker)` for each index below `count`, and returns when all have. Worker 0 is
// the calling thread. The first exception ends the work and is thrown again here.
void for_each_index(std::size_t count, int workers,
                    const std::function<void(std::size_t, int)>& task);
// The same where neighbouring indices write to neighbouring memory. Each worker begins on a stretch
// of its own, so that they seldom take cache lines from each other.
void for_each_index_apart(std::size_t count, int workers,
                          const std::function<void(std::size_t, int)>& task);

// The same for tasks that each write only their own results. Name the longest first.
void side_by_side(int workers, std::initializer_list<std::function<void()>> tasks);

// One stage's part of the caller's progress bar.
class Progress {
 public:
  Progress(const Options& options, double from, double to)
      : options_(options), from_(from), to_(to) {}

  // On the calling thread only.
  void report(double done, double total) const;

 private:
  const Options& options_;
  double from_;
  double to_;
};

}  // namespace nccltap::analysis
