#include "launcher/signal_witness.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include "system/child.h"

namespace nccltap {
namespace {

// With default signal handling and no preloads. Returns -1 if it cannot be started.
pid_t start_cat(int input) {
  const auto prepare = [input] {
    const rlimit no_core_file{};
    setrlimit(RLIMIT_CORE, &no_core_file);
    dup2(input, STDIN_FILENO);
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    for (int signal = 1; signal < SIGRTMIN; ++signal) {
      std::signal(signal, SIG_DFL);
    }
    const sigset_t none{};
    sigprocmask(SIG_SETMASK, &none, nullptr);
  };
  try {
    return start_child({"cat"}, {{"LD_PRELOAD", std::nullopt}}, prepare);
  } catch (const StartError&) {
    return -1;
  }
}

}  // namespace

SignalWitness::SignalWitness() : child_(start()) {}

SignalWitness::~SignalWitness() {
  dismiss(child_);
}

bool SignalWitness::also_received(int signal) {
  return dismiss(std::exchange(child_, start())) == signal;
}

SignalWitness::Child SignalWitness::start() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return {};
  }
  const pid_t pid = start_cat(ends[0]);
  close(ends[0]);
  if (pid < 0) {
    close(ends[1]);
    return {};
  }
  return {.pid = pid, .input = ends[1]};
}

int SignalWitness::dismiss(const Child& child) {
  if (child.pid < 0) {
    return 0;
  }
  // It ends at the end of its input, but a signal that is already pending ends it first.
  close(child.input);
  kill(child.pid, SIGCONT);
  int status = 0;
  waitpid(child.pid, &status, 0);
  return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

}  // namespace nccltap
