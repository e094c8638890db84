#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/evidence.h"
#include "analysis/faults/missed_calls.h"
#include "analysis/run/scanned_job.h"
#include "model/numbers.h"

// How each rank's record ends, and which rank went first. Times are on the aligned clock.
namespace nccltap::analysis {

// Ranks that are told to stop, also on different hosts, do so within this long of each other.
inline constexpr std::int64_t kEndingTogether = 2 * kSecond;

struct Ending {
  // When it was last known to be alive, and how soon it would have been heard from again.
  std::optional<std::int64_t> last_ns;
  std::int64_t heartbeat_period_ns = kSecond;
  // When it began to go of its own accord: it ended its communicators, or exited.
  std::optional<std::int64_t> left_ns;
  bool exited = false;
  std::optional<int> exit_status;
  // Only `nccltap run` sees these, of a rank that had no time to record its end.
  std::optional<std::int64_t> died_ns;
  std::optional<int> signal;
  // Its GPU had given it an error from which there is no return.
  bool had_gpu_error = false;
  // Its peers finished operations with it that its file lacks, and no kill explains that.
  bool is_stale = false;
  // It is stale, or its file is damaged or stops short. The end of it says nothing of the rank's.
  bool is_cut = false;

  [[nodiscard]] ExitCause cause() const { return {exit_status, signal}; }
  [[nodiscard]] bool failed() const { return exit_status.value_or(0) != 0; }
  // By its signal, or by a status that stands for one.
  [[nodiscard]] bool was_asked_to_stop() const;
};

class Endings {
 public:
  Endings(const ScannedJob& job, const MissedCalls& missed, bool job_is_running);

  [[nodiscard]] const Ending& of(int rank) const { return endings_[rank]; }
  [[nodiscard]] bool job_has_ended() const { return job_has_ended_; }
  // The latest that any rank was known to be alive.
  [[nodiscard]] std::optional<std::int64_t> last_ns() const { return last_ns_; }
  // When a job that has ended was told to, as by Ctrl-C. What ranks did after that is no fault.
  [[nodiscard]] std::optional<std::int64_t> stop_ns() const { return stop_ns_; }

  // Whether `leaver` went unbidden, and `stayer` only afterwards or not at all.
  [[nodiscard]] bool went_before(int leaver, int stayer) const;

 private:
  [[nodiscard]] std::optional<std::int64_t> time_of_stop(int rank) const;

  const ScannedJob& job_;
  std::vector<Ending> endings_;
  bool job_has_ended_;
  std::optional<std::int64_t> last_ns_;
  std::optional<std::int64_t> stop_ns_;
};

}  // namespace nccltap::analysis
