#include "system/tool_run.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "model/descriptor.h"

namespace nccltap {
namespace {

// A process that is stuck inside the driver cannot be killed, and is left behind after this.
constexpr std::chrono::seconds kTimeToDie{1};

using Clock = std::chrono::steady_clock;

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

std::string contents_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

}  // namespace

ToolEnd run_tool(const Words& command, const EnvironmentChanges& changes,
                 std::chrono::nanoseconds limit, const std::filesystem::path& log) {
  const Descriptor input = open_or_throw("/dev/null", O_RDONLY);
  const Descriptor output = open_or_throw(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
  // So that whoever is interrupted can clean up first.
  std::vector<int> interruptions{SIGINT, SIGTERM, SIGHUP};
  std::erase_if(interruptions, is_ignored);
  const HeldSignals signals(interruptions);
  pid_t child = 0;
  try {
    child = start_child(command, changes, [&] {
      signals.restore();
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      const rlimit no_core_file{};
      setrlimit(RLIMIT_CORE, &no_core_file);
      dup2(input.get(), STDIN_FILENO);
      dup2(output.get(), STDOUT_FILENO);
      dup2(output.get(), STDERR_FILENO);
    });
  } catch (const StartError& error) {
    return {.failure = "could not be started", .output = error.what()};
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

}  // namespace nccltap
