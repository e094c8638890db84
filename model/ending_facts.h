#pragma once

#include <csignal>
#include <cstdint>
#include <string_view>

#include "model/numbers.h"

// What a process records so that a failure can be told from a job that was stopped.
namespace nccltap {

namespace fact {
// What it passed to exit().
inline constexpr std::string_view kExitStatus = "exit_status";
// `nccltap run` adds these to the journal of a rank that ended without its exit handlers before the
// job was told to stop: the Unix time, and the signal or else the status.
inline constexpr std::string_view kDied = "died_ns";
inline constexpr std::string_view kExitSignal = "exit_signal";
// The Unix time at which it learnt that `nccltap run` had been told to stop the job.
inline constexpr std::string_view kToldToStop = "told_to_stop_ns";
// The time between its heartbeats for kQuickHeartbeatsFor after each call. Otherwise a second.
inline constexpr std::string_view kHeartbeatPeriod = "heartbeat_period_ns";
}  // namespace fact

inline constexpr std::int64_t kQuickHeartbeatsFor = 2 * kSecond;

// A shell gives this plus the signal's number as the status of a process that died of it.
inline constexpr int kSignalStatusBase = 128;

[[nodiscard]] constexpr bool is_stop_signal(int signal) {
  return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

// Names a folder of `nccltap run`. Each rank holds a file there open, under its pid.
inline constexpr const char* kRunFolderVariable = "NCCLTAP_RUN_FOLDER";
// Appears there when `run` is told to stop the job.
inline constexpr const char* kStopEntry = "stop";

}  // namespace nccltap
