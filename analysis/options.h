#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "model/numbers.h"
#include "system/parallel.h"

namespace nccltap::analysis {

struct Options {
  // Some process may still be writing its file. Otherwise the record is all that there will be.
  bool is_running = false;
  // In a running job, an operation unfinished for longer than this is a hang.
  std::int64_t stall_ns = 30 * kSecond;
  // Different sources are read at once, but each by one thread at a time.
  int threads = worker_count();
  // Given the part done, from 0 to 1, on the calling thread. May be empty.
  std::function<void(double)> progress;
};

// One pass's part of the caller's progress bar.
class PassProgress {
 public:
  PassProgress(const Options& options, double from, double to)
      : options_(options), from_(from), to_(to) {}

  // On the calling thread only.
  void report(double done, double total) const {
    if (options_.progress) {
      const double part = total > 0 ? std::min(done / total, 1.0) : 1;
      options_.progress(from_ + ((to_ - from_) * part));
    }
  }

 private:
  const Options& options_;
  double from_;
  double to_;
};

}  // namespace nccltap::analysis
