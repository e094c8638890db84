#pragma once

#include <sys/types.h>

namespace nccltap {

// Tells a signal that was sent to our whole process group, as Ctrl-C and `kill -- -PGID` are, from
// one sent to us alone. The kernel does not say which it was, so an idle `cat` stands in the group,
// and dies of the first kind. It is not a copy of this program, which `pkill nccltap` would hit.
class SignalWitness {
 public:
  SignalWitness();
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;
  ~SignalWitness();

  // For a signal that we have just received. False also if no witness could be started.
  [[nodiscard]] bool also_received(int signal);

 private:
  struct Child {
    pid_t pid = -1;
    int input = -1;
  };

  static Child start();
  // The signal that it died of, or 0.
  static int dismiss(const Child& child);

  Child child_;
};

}  // namespace nccltap
