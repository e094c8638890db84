#include "cli/job.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <vector>

#include "cli/errors.h"
#include "cli/rank_watch.h"
#include "cli/signal_witness.h"
#include "model/ending_facts.h"

namespace nccltap::cli {
namespace {

// Stop and continue are left alone: job control already acts on the whole process group.
constexpr std::array kPassedOn{SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                               SIGUSR1, SIGUSR2, SIGALRM, SIGABRT};

// Holds back the signals that we wait for, until it is destroyed.
class HeldSignals {
 public:
  HeldSignals() {
    sigemptyset(&held_);
    sigaddset(&held_, SIGCHLD);
    for (const int signal : kPassedOn) {
      sigaddset(&held_, signal);
    }
    sigprocmask(SIG_BLOCK, &held_, &inherited_mask_);
    // If our parent ignores SIGCHLD, the kernel would throw the job's status away.
    inherited_child_handler_ = std::signal(SIGCHLD, SIG_DFL);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;

  ~HeldSignals() {
    // These were meant for the job, and must not stop us from saving its files.
    const timespec no_wait{};
    while (sigtimedwait(&held_, nullptr, &no_wait) > 0) {
    }
    restore();
  }

  void restore() const {
    std::signal(SIGCHLD, inherited_child_handler_);
    sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
  }

  // Negative if none came in that time, which is under a second.
  [[nodiscard]] int wait(std::int64_t most_ns) const {
    const timespec limit{.tv_nsec = most_ns};
    return sigtimedwait(&held_, nullptr, &limit);
  }

 private:
  sigset_t held_{};
  sigset_t inherited_mask_{};
  sighandler_t inherited_child_handler_ = SIG_DFL;
};

[[noreturn]] void become_job(Words command, const Variables& variables, int failure_pipe) {
  for (const auto& [name, value] : variables) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  std::vector<char*> arguments;
  for (std::string& word : command) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const int error = errno;
  [[maybe_unused]] const ssize_t written = write(failure_pipe, &error, sizeof error);
  _exit(EXIT_FAILURE);
}

pid_t start_job(const Words& command, const Variables& variables, const HeldSignals& signals) {
  std::array<int, 2> failure_pipe{};
  if (pipe2(failure_pipe.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot start the job");
  }
  const pid_t job = fork();
  if (job == 0) {
    signals.restore();
    become_job(command, variables, failure_pipe[1]);
  }
  int error = errno;
  close(failure_pipe[1]);
  const bool failed = job < 0 || read(failure_pipe[0], &error, sizeof error) > 0;
  close(failure_pipe[0]);
  if (failed) {
    throw LaunchError("cannot run " + command[0] + ": " + std::strerror(error), error != ENOENT);
  }
  return job;
}

// Leaves it to be collected.
bool has_ended(pid_t job) {
  siginfo_t info{};
  return waitid(P_PID, static_cast<id_t>(job), &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         info.si_pid != 0;
}

bool asks_to_stop(int signal) {
  // Under nohup the job ignores it, as we would.
  struct sigaction on_hangup {};
  sigaction(SIGHUP, nullptr, &on_hangup);
  return is_stop_signal(signal) && (signal != SIGHUP || on_hangup.sa_handler != SIG_IGN);
}

}  // namespace

JobEnd run_job(const Words& command, const Variables& variables, RankWatch& ranks) {
  const HeldSignals signals;
  SignalWitness witness;
  const pid_t job = start_job(command, variables, signals);

  while (!has_ended(job)) {
    const int signal = signals.wait(RankWatch::kLookEvery);
    ranks.note_deaths();
    if (signal < 0 || signal == SIGCHLD) {
      continue;
    }
    if (asks_to_stop(signal)) {
      ranks.tell_of_stop();
    }
    // A second SIGINT makes many jobs skip their clean-up.
    const bool job_has_it = witness.also_received(signal) && getpgid(job) == getpgrp();
    if (!job_has_it) {
      kill(job, signal);
    }
  }
  // The job may itself be a rank.
  ranks.note_deaths();
  int status = 0;
  waitpid(job, &status, 0);
  if (WIFSIGNALED(status)) {
    return {.status = kSignalStatusBase + WTERMSIG(status), .signal = WTERMSIG(status)};
  }
  return {.status = WEXITSTATUS(status)};
}

int end_like(const JobEnd& end) {
  if (end.signal) {
    // Our core file would replace the job's.
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(*end.signal, SIG_DFL);
    std::raise(*end.signal);
  }
  return end.status;
}

}  // namespace nccltap::cli
