#include "launcher/job.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "launcher/rank_watch.h"
#include "launcher/signal_witness.h"
#include "model/ending_facts.h"

namespace nccltap {
namespace {

// Stop and continue are left alone: job control already acts on the whole process group.
constexpr std::array kPassedOn{SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                               SIGUSR1, SIGUSR2, SIGALRM, SIGABRT};

// Leaves it to be collected.
bool has_ended(pid_t job) {
  siginfo_t info{};
  return waitid(P_PID, static_cast<id_t>(job), &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         info.si_pid != 0;
}

bool asks_to_stop(int signal) {
  // Under nohup the job ignores it, as we would.
  return is_stop_signal(signal) && (signal != SIGHUP || !is_ignored(SIGHUP));
}

}  // namespace

JobEnd run_job(const Words& command, const EnvironmentChanges& variables, RankWatch& ranks) {
  const HeldSignals signals(kPassedOn);
  SignalWitness witness;
  const pid_t job = start_child(command, variables, [&] { signals.restore(); });

  while (!has_ended(job)) {
    const int signal = signals.take(std::chrono::nanoseconds(RankWatch::kLookEvery));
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
  // These were meant for the job, and must not stop us from saving its files.
  while (signals.take({}) > 0) {
  }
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

}  // namespace nccltap
