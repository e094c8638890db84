#include "cli/signal_witness.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string>
#include <utility>

namespace nccltap::cli {
namespace {

// With default signal handling and no preloads. Returns -1 if it cannot be started.
pid_t spawn_cat(int input) {
  sigset_t all;
  sigset_t none;
  sigfillset(&all);
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, input, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

  std::string name = "cat";
  const std::array<char*, 2> arguments{name.data(), nullptr};
  const std::array<char*, 1> environment{nullptr};
  pid_t pid = -1;
  const int error =
      posix_spawnp(&pid, name.c_str(), &streams, &attributes, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&streams);
  posix_spawnattr_destroy(&attributes);
  return error == 0 ? pid : -1;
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
  const pid_t pid = spawn_cat(ends[0]);
  close(ends[0]);
  if (pid < 0) {
    close(ends[1]);
    return {};
  }
  const rlimit no_core{};
  prlimit(pid, RLIMIT_CORE, &no_core, nullptr);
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

}  // namespace nccltap::cli
