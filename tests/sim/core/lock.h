// One lock guards the whole model. Every function in core/ needs it held, unless it says otherwise.
#pragma once

#include <functional>

#include "core/clock.h"

namespace gpusim {

void lock_model();
void unlock_model();
void reset_lock_after_fork();

class Locked {
 public:
  Locked() { lock_model(); }
  ~Locked() { unlock_model(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
};

class Unlocked {
 public:
  Unlocked() { unlock_model(); }
  ~Unlocked() { lock_model(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
};

// Sleeps without the lock, for longer the longer ago `waiting_since` is. Other processes signal
// nothing, so all waiting is polling.
void back_off(Time waiting_since);

// Polls `done` with the lock held, and releases it in between.
void wait_until(const std::function<bool()>& done);

// Starts a detached thread, with all signals blocked and without the lock.
void start_thread(const char* name, std::function<void()> body);

}  // namespace gpusim
