// The GPU stamps its nth piece of work in entry n of a ring. The host counts for itself, to know
// which entry to read. All channels are taken to be in step with each other.
#pragma once

#include <deque>

#include "nccl/kernel.h"

namespace gpusim::nccl {

class WorkCounter {
 public:
  // Without a launch, work that leaves its entry unwritten.
  struct Work {
    LaunchPtr launch;
    const Step* step = nullptr;
  };

  void count_on_gpu(Work work) { uncounted_.push_back(std::move(work)); }

  void count_on_host() {
    if (!uncounted_.empty()) {
      entry_ = std::move(uncounted_.front());
      uncounted_.pop_front();
    }
  }

  const Work& entry() const { return entry_; }

 private:
  std::deque<Work> uncounted_;
  Work entry_;
};

}  // namespace gpusim::nccl
