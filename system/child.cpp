#include "system/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "model/descriptor.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

// Returns only if it fails.
void become(Words& command, const EnvironmentChanges& changes) {
  for (const auto& [name, value] : changes) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }
  std::vector<char*> arguments;
  for (std::string& word : command) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  execvp(arguments.front(), arguments.data());
}

}  // namespace

pid_t start_child(Words command, const EnvironmentChanges& changes,
                  const std::function<void()>& prepare) {
  const auto failure = [&](int error) {
    return StartError("cannot run " + command.front() + ": " + std::strerror(error),
                      error != ENOENT);
  };
  // Closes when the program has started, and otherwise carries the reason.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw failure(errno);
  }
  const Descriptor reasons(ends[0]);
  const pid_t child = fork();
  if (child == 0) {
    prepare();
    become(command, changes);
    const int error = errno;
    [[maybe_unused]] const ssize_t written = write(ends[1], &error, sizeof error);
    _exit(EXIT_FAILURE);
  }
  int error = errno;
  close(ends[1]);
  if (child < 0) {
    throw failure(error);
  }
  if (read(reasons.get(), &error, sizeof error) > 0) {
    waitpid(child, nullptr, 0);
    throw failure(error);
  }
  return child;
}

std::string failure_of(int status) {
  if (WIFSIGNALED(status)) {
    return fmt::format("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  }
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("ended with status {}", WEXITSTATUS(status));
}

// Were SIGCHLD inherited as ignored, the kernel would throw our children's statuses away.
HeldSignals::HeldSignals(std::span<const int> signals)
    : inherited_child_handler_(std::signal(SIGCHLD, SIG_DFL)) {
  sigemptyset(&held_);
  sigaddset(&held_, SIGCHLD);
  for (const int signal : signals) {
    sigaddset(&held_, signal);
  }
  sigprocmask(SIG_BLOCK, &held_, &inherited_mask_);
}

void HeldSignals::restore() const {
  std::signal(SIGCHLD, inherited_child_handler_);
  sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

int HeldSignals::take(std::chrono::nanoseconds patience) const {
  const timespec limit{.tv_sec = patience.count() / kSecond, .tv_nsec = patience.count() % kSecond};
  return sigtimedwait(&held_, nullptr, &limit);
}

bool is_ignored(int signal) {
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

}  // namespace nccltap
