#include "analysis/faults/wait_history.h"

#include <algorithm>

#include "analysis/faults/endings.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

void keep_longer(LongestWait& longest, LongestWait other) {
  longest.running_ns = std::max(longest.running_ns, other.running_ns);
  longest.pending_ns = std::max({longest.pending_ns, other.pending_ns, other.running_ns});
}

// A watchdog that aborts one communicator sets free what waited behind it on others, moments before
// the job dies. That wait was the hang itself.
bool was_released_by_the_end(const ScannedJob& job, int rank, const Entry& launch) {
  return launch.length() > kEndingTogether &&
         job.clocks.aligned(job.layout.ranks[rank].host, job.layout.process_of(rank).heartbeat_ns)
                 .value_or(kImplausible) < job.clocks.unix_ns(launch.end) + kEndingTogether;
}

}  // namespace

void WaitHistory::add_launch(const RowContext& context) {
  const Entry& launch = *context.launch;
  RankHistory& history = ranks_[context.owner.rank];
  LongestWait wait;
  if (launch.traits.timed && !was_released_by_the_end(job_, context.owner.rank, launch)) {
    const double called = launch.traits.has_host_times ? launch.called : launch.start;
    wait = {.running_ns = launch.length(),
            .pending_ns = launch.end - std::max(called, history.last_end)};
    history.last_end = std::max(history.last_end, launch.end);
  }
  // A launch that was not timed may have lasted until the host's next call.
  if (history.gaps == context.gaps && !job_.scan.ranks[context.owner.rank].is_fully_timed()) {
    wait.running_ns = std::max(wait.running_ns, launch.called - history.last_call);
  }
  history.gaps = context.gaps;
  history.last_call = launch.called;

  // A record that has lost calls may begin anywhere in the run.
  const bool is_start_up =
      launch.traits.first_use ||
      (launch.traits.warming_up && job_.layout.process_of(context.owner.rank).dropped == 0);
  history.is_past_start_up = history.is_past_start_up || (!is_start_up && wait.running_ns > 0);
  keep_longer(is_start_up ? history.in_start_up : history.afterwards, wait);
}

std::optional<LongestWait> WaitHistory::longest() const {
  const bool is_past_start_up = std::ranges::any_of(ranks_, &RankHistory::is_past_start_up);
  LongestWait longest;
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    if (is_past_start_up) {
      keep_longer(longest, ranks_[rank].afterwards);
    } else {
      keep_longer(longest, ranks_[rank].in_start_up);
      for (const int endpoint : job_.layout.ranks[rank].endpoints) {
        keep_longer(longest,
                    {static_cast<double>(job_.scan.endpoints[endpoint].setup_ns.value_or(0))});
      }
    }
  }
  return longest.pending_ns > 0 ? std::optional(longest) : std::nullopt;
}

}  // namespace nccltap::analysis
