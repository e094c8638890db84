#pragma once

#include <cstdint>
#include <string_view>

#include "model/numbers.h"

// What a process records so that a failure can be told from a job that was stopped.
namespace nccltap {

namespace fact {
// What it passed to exit().
inline constexpr std::string_view kExitStatus = "exit_status";
// The Unix time at which it learnt that `nccltap run` had been told to stop the job.
inline constexpr std::string_view kToldToStop = "told_to_stop_ns";
// The time between its heartbeats for kQuickHeartbeatsFor after each call. Otherwise a second.
inline constexpr std::string_view kHeartbeatPeriod = "heartbeat_period_ns";
}  // namespace fact

inline constexpr std::int64_t kQuickHeartbeatsFor = 2 * kSecond;

// Names a file that `nccltap run` makes when it is told to stop the job.
inline constexpr const char* kStopFileVariable = "NCCLTAP_STOP_FILE";

}  // namespace nccltap
