#pragma once

#include <cstdint>
#include <memory>

#include "collectors/host_clock.h"
#include "collectors/python/activity.h"
#include "collectors/python/interpreter.h"
#include "collectors/python/stack_reader.h"

namespace nccltap::python {

// The Python frames of one thread's NCCL calls. They cannot change during a call, so they are read
// in place, and named only when they are new.
class CallFrames {
 public:
  CallFrames(Interpreter& interpreter, Activity& activity, const HostClock& clock)
      : interpreter_(interpreter), activity_(activity), clock_(clock) {}

  // On each thread that comes to use it.
  void enter_thread();

  // Equal for equal stacks, and 0 for none. A watchdog's call is no work of the job's.
  [[nodiscard]] std::uint64_t look(bool is_work);
  // Of the latest look.
  [[nodiscard]] Stack name();
  void note_replay() { activity_.note_call_from(interpreter_.this_thread()); }
  void note_wait(bool is_waiting) { activity_.note_wait(thread_, is_waiting); }

 private:
  [[nodiscard]] std::uint64_t hash_own_frames() const;
  [[nodiscard]] Stack read_own_frames();
  [[nodiscard]] bool borrow_from_backward();
  [[nodiscard]] bool borrow_from(Address thread, std::int64_t now);

  Interpreter& interpreter_;
  Activity& activity_;
  const HostClock& clock_;
  Address thread_ = 0;

  // How many more times in a row it may be found not to be an autograd thread.
  int tries_left_ = 0;
  Address lender_ = 0;
  Stack borrowed_;
  std::unique_ptr<StackReader> lenders_reader_;
};

}  // namespace nccltap::python
