#include "analysis/faults/endings.h"

#include <algorithm>
#include <csignal>

#include "analysis/numbers/arithmetic.h"
#include "model/ending_facts.h"

namespace nccltap::analysis {
namespace {

// A journal is at most this far behind its process, so a kill loses no more.
constexpr std::int64_t kJournalLag = 100 * kMillisecond;
// A job that runs on for longer than any scheduler's grace did not take the signal as its end.
constexpr std::int64_t kLongestGrace = 300 * kSecond;

template <typename Number>
std::optional<Number> number_in(const Process& process, std::string_view name) {
  return parse_integer<Number>(process.find_fact(name).value_or(""));
}

// Nothing unless that was its last call.
std::optional<std::int64_t> last_teardown_ns(const ScannedJob& job, int rank) {
  const std::optional<KeptCall>& last_call = job.scan.ranks[rank].last_call;
  std::optional<std::int64_t> latest;
  if (last_call && ends_communicator(last_call->op)) {
    for (const int endpoint : job.layout.ranks[rank].endpoints) {
      keep_greatest(latest, job.scan.endpoints[endpoint].left_ns);
    }
  }
  return latest;
}

Ending ending_of(const ScannedJob& job, int rank) {
  const Process& process = job.layout.process_of(rank);
  const RankScan& scanned = job.scan.ranks[rank];
  const int host = job.layout.ranks[rank].host;
  Ending ending{.last_ns = job.clocks.aligned(host, process.heartbeat_ns),
                .left_ns = job.clocks.aligned(host, last_teardown_ns(job, rank)),
                .exited = process.exited,
                .exit_status = number_in<int>(process, fact::kExitStatus),
                .died_ns = job.clocks.aligned(host, number_in<std::int64_t>(process, fact::kDied)),
                .signal = number_in<int>(process, fact::kExitSignal),
                .had_gpu_error = process.find_fact(fact::kDriverError).has_value()};
  if (process.exited && !ending.left_ns) {
    ending.left_ns = ending.last_ns;
  }
  const auto period = plausible(number_in<std::int64_t>(process, fact::kHeartbeatPeriod));
  const bool has_just_called =
      scanned.last_ns &&
      process.heartbeat_ns < *scanned.last_ns + kQuickHeartbeatsFor - kSecond / 4;
  if (period && has_just_called) {
    // A writer on a busy host may be late by as much again.
    ending.heartbeat_period_ns = std::min(2 * std::min(*period, kSecond), kSecond);
  }
  return ending;
}

bool is_damaged(const Process& process) {
  return !process.exited && !process.damage.empty() && process.find_fact(fact::kVersion);
}

// By when it had surely begun to go.
std::int64_t gone_ns(const Ending& ending) {
  if (ending.exited) {
    return ending.last_ns.value_or(0);
  }
  return ending.left_ns ? *ending.left_ns + kEndingTogether
                        : ending.last_ns.value_or(0) + ending.heartbeat_period_ns;
}

}  // namespace

bool Ending::was_asked_to_stop() const {
  return is_stop_signal(signal.value_or(exit_status.value_or(0) - kSignalStatusBase));
}

Endings::Endings(const ScannedJob& job, const MissedCalls& missed, bool job_is_running)
    : job_(job), job_has_ended_(!job_is_running) {
  const auto ranks = static_cast<int>(job.layout.ranks.size());
  std::optional<std::int64_t> idle_until_ns;
  for (int rank = 0; rank < ranks; ++rank) {
    const Ending& ending = endings_.emplace_back(ending_of(job, rank));
    keep_greatest(last_ns_, ending.last_ns);
    if (!ending.left_ns && job.scan.ranks[rank].open_calls.empty()) {
      keep_greatest(idle_until_ns, ending.last_ns);
    }
  }
  const bool some_file_is_damaged = std::ranges::any_of(
      job.layout.sources, [](const RowSource* source) { return is_damaged(source->process()); });
  // Profiles have no heartbeats, and each begins and ends where its user chose.
  for (int rank = 0; last_ns_ && rank < ranks; ++rank) {
    Ending& ending = endings_[rank];
    const Process& process = job.layout.process_of(rank);
    const std::optional<double> span = missed.span_ns(rank);
    // A kill loses a rank's last few calls too, but it leaves all the others waiting.
    const bool all_are_seen_waiting =
        !some_file_is_damaged && idle_until_ns <= ending.last_ns.value_or(0) + kEndingTogether;
    ending.is_stale = span > kJournalLag || (span && !all_are_seen_waiting && !ending.exited);
    // A CSV's heartbeat is in its last rows.
    ending.is_cut = ending.is_stale || !ending.last_ns || is_damaged(process);
  }
  for (int rank = 0; job_has_ended_ && last_ns_ && rank < ranks; ++rank) {
    if (const std::optional<std::int64_t> stop = time_of_stop(rank);
        stop > *last_ns_ - kLongestGrace) {
      keep_least(stop_ns_, stop);
    }
  }
}

std::optional<std::int64_t> Endings::time_of_stop(int rank) const {
  const Ending& ending = endings_[rank];
  const auto noticed =
      job_.clocks.aligned(job_.layout.ranks[rank].host,
                          number_in<std::int64_t>(job_.layout.process_of(rank), fact::kToldToStop));
  if (noticed) {
    return *noticed - kJournalLag;
  }
  // After Ctrl-C, Python cleans up and then dies of the signal. After an exception it exits.
  const std::optional<KeptCall>& last_call = job_.scan.ranks[rank].last_call;
  const bool cleaned_up_and_died = ending.left_ns && ending.signal.value_or(SIGINT) == SIGINT &&
                                   !ending.exited && !ending.is_cut && last_call &&
                                   last_call->status == Status::ok &&
                                   last_ns_ > ending.last_ns.value_or(0) + kEndingTogether;
  return (ending.exited && ending.was_asked_to_stop()) || cleaned_up_and_died ? ending.left_ns
                                                                              : std::nullopt;
}

bool Endings::went_before(int leaver, int stayer) const {
  const Ending& first = endings_[leaver];
  const Ending& second = endings_[stayer];
  if (first.is_cut || !first.last_ns || !second.last_ns ||
      (stop_ns_ && gone_ns(first) > *stop_ns_)) {
    return false;
  }
  if (first.exited && !second.left_ns) {
    // A launcher kills the other ranks at once, so they may not have been heard from since.
    return gone_ns(second) >= first.left_ns;
  }
  const bool share_a_host = job_.layout.ranks[leaver].host == job_.layout.ranks[stayer].host;
  std::int64_t gone =
      first.left_ns && !first.exited ? gone_ns(first) : *first.last_ns + kEndingTogether;
  if (first.failed() && first.exit_status != second.exit_status) {
    gone = *first.last_ns;
  } else if (!first.left_ns && !second.left_ns && share_a_host) {
    gone = gone_ns(first);
  }
  return second.left_ns.value_or(*second.last_ns) > gone;
}

}  // namespace nccltap::analysis
