#pragma once

#include <atomic>

#include "collectors/python/layout.h"

namespace nccltap::python {

// What the job's calls tell the sampler. While one thread makes them, they write next to nothing.
class Activity {
 public:
  [[nodiscard]] bool take_progress() {
    return has_progressed_.exchange(false, std::memory_order_relaxed);
  }

  // The calls of a thread that sends heartbeats, say, are no progress. 0 is a thread without
  // frames.
  void note_call_from(Address thread) {
    if (thread != 0) {
      vote_for(thread);
    }
    if ((thread == 0 || thread == training_thread()) &&
        !has_progressed_.load(std::memory_order_relaxed)) {
      has_progressed_.store(true, std::memory_order_relaxed);
    }
  }
  // The next thread to call takes its place.
  void note_end_of_training_thread() { lead_.store(0, std::memory_order_relaxed); }
  // The one that has made most of the recent calls, or 0. It may have ended.
  [[nodiscard]] Address training_thread() const {
    return training_thread_.load(std::memory_order_relaxed);
  }

  void note_wait(Address thread, bool is_waiting) {
    if (thread == training_thread() || thread == waiting_thread_.load(std::memory_order_relaxed)) {
      waiting_thread_.store(is_waiting ? thread : 0, std::memory_order_relaxed);
    }
  }
  // For the GPU. Only known of the training thread.
  [[nodiscard]] bool is_waiting(Address thread) const {
    return thread == waiting_thread_.load(std::memory_order_relaxed);
  }

 private:
  // A majority vote. Votes that cross may be lost, which changes no majority.
  void vote_for(Address thread) {
    // Another thread's calls during a hang must not outvote the one that hangs.
    constexpr int kGreatestLead = 4096;
    const int lead = lead_.load(std::memory_order_relaxed);
    if (thread == training_thread()) {
      if (lead < kGreatestLead) {
        lead_.store(lead + 1, std::memory_order_relaxed);
      }
    } else if (lead > 0) {
      lead_.store(lead - 1, std::memory_order_relaxed);
    } else {
      training_thread_.store(thread, std::memory_order_relaxed);
    }
  }

  std::atomic<Address> waiting_thread_{0};
  std::atomic<bool> has_progressed_{false};
  std::atomic<int> lead_{0};
  std::atomic<Address> training_thread_{0};
};

}  // namespace nccltap::python
