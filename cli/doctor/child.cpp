#include "cli/doctor/child.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

#include "model/descriptor.h"
#include "model/numbers.h"

namespace nccltap::doctor {
namespace {

// A process that is stuck inside the driver cannot be killed, and is left behind after this.
constexpr std::chrono::seconds kTimeToDie{1};
constexpr int kCannotRun = 127;

// While it lives, these signals wait to be taken, so that an interrupted doctor can clean up.
class HeldSignals {
 public:
  HeldSignals() {
    // Were it inherited as ignored, children would leave no status.
    std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&held_);
    for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction action {};
      sigaction(signal, nullptr, &action);
      if (action.sa_handler != SIG_IGN) {
        sigaddset(&held_, signal);
      }
    }
    sigprocmask(SIG_BLOCK, &held_, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { release(); }

  void release() const { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  // Negative if none came.
  [[nodiscard]] int take(std::chrono::nanoseconds patience) const {
    const timespec limit{.tv_sec = patience.count() / kSecond,
                         .tv_nsec = patience.count() % kSecond};
    return sigtimedwait(&held_, nullptr, &limit);
  }

 private:
  sigset_t held_{};
  sigset_t before_{};
};

[[noreturn]] void become(cli::Words command, const Changes& changes, int input, int output) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  dup2(input, STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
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
  std::perror(arguments.front());
  _exit(kCannotRun);
}

struct Waited {
  std::optional<int> status;
  std::optional<int> interruption;
};

Waited wait_for(pid_t child, Clock::duration limit, const HeldSignals& signals) {
  const Clock::time_point deadline = Clock::now() + limit;
  while (true) {
    if (int status = 0; waitpid(child, &status, WNOHANG) == child) {
      return {.status = status};
    }
    const Clock::duration left = deadline - Clock::now();
    if (left <= Clock::duration::zero()) {
      return {};
    }
    if (const int signal = signals.take(left); signal > 0 && signal != SIGCHLD) {
      return {.interruption = signal};
    }
  }
}

std::string failure_of(int status) {
  if (WIFSIGNALED(status)) {
    return fmt::format("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  }
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("ended with status {}", WEXITSTATUS(status));
}

std::string contents_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

}  // namespace

ChildEnd run_child(const cli::Words& command, const Changes& changes, Clock::duration limit,
                   const std::filesystem::path& log) {
  const Descriptor input = open_or_throw("/dev/null", O_RDONLY);
  const Descriptor output = open_or_throw(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
  const HeldSignals signals;
  const pid_t child = fork();
  if (child < 0) {
    throw_errno(command.front());
  }
  if (child == 0) {
    signals.release();
    become(command, changes, input.get(), output.get());
  }

  const Waited waited = wait_for(child, limit, signals);
  if (waited.status) {
    return {.failure = failure_of(*waited.status), .output = contents_of(log)};
  }
  kill(child, SIGKILL);
  const Waited killed = wait_for(child, kTimeToDie, signals);
  if (const auto signal = waited.interruption ? waited.interruption : killed.interruption) {
    throw Interrupted(*signal);
  }
  const double seconds = std::chrono::duration<double>(limit).count();
  return {.failure = fmt::format("did not finish in {:.1f} s", seconds),
          .timed_out = true,
          .output = contents_of(log)};
}

}  // namespace nccltap::doctor
