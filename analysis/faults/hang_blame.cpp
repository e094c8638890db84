#include "analysis/faults/hang_blame.h"

#include <algorithm>
#include <cstdlib>

#include "analysis/faults/errors.h"

namespace nccltap::analysis {
namespace {

bool has_open_operation(const RankScan& rank) {
  return std::ranges::any_of(rank.open_calls,
                             [](const KeptCall& call) { return moves_data(call.kind); });
}

// Where nothing recorded its exit status, the launcher's reaction shows it.
bool seems_to_have_failed(const ScannedJob& job, const Endings& endings, int rank) {
  const Ending& ending = endings.of(rank);
  if (ending.exit_status || !ending.exited) {
    return ending.failed();
  }
  const std::optional<KeptCall>& last_call = job.scan.ranks[rank].last_call;
  return endings.job_has_ended() && (!last_call || last_call->op != Op::comm_destroy) &&
         endings.last_ns() < ending.last_ns.value_or(0) + kEndingTogether;
}

bool finished_well(const ScannedJob& job, const Endings& endings, int rank) {
  const Ending& ending = endings.of(rank);
  const std::optional<KeptCall>& last_call = job.scan.ranks[rank].last_call;
  return ending.exit_status ? !ending.failed()
                            : ending.exited && last_call && last_call->op == Op::comm_destroy;
}

}  // namespace

std::vector<int> keep_first_origins(const ScannedJob& job, const Endings& endings,
                                    const FinalState& final_state,
                                    std::vector<HangOrigin>& origins) {
  const auto seems_dead = [&](const HangOrigin& origin) {
    return final_state.died_before(origin.participant.rank, *origin.pending_op);
  };
  const auto has_gone = [&](const HangOrigin& origin) {
    return seems_dead(origin) || final_state.left_before(origin.participant, *origin.pending_op);
  };
  std::vector<int> gone;
  for (const HangOrigin& origin : origins) {
    if (has_gone(origin) && !lost_a_peer(job.scan.ranks[origin.participant.rank])) {
      gone.push_back(origin.participant.rank);
    }
  }
  std::erase_if(origins, [&](const HangOrigin& origin) {
    const int rank = origin.participant.rank;
    const auto came_first = [&](int earlier) {
      return earlier != rank &&
             (endings.went_before(earlier, rank) || lost_a_peer(job.scan.ranks[rank]));
    };
    return has_gone(origin) && std::ranges::any_of(gone, came_first);
  });

  // A copy of a file ends just as a dead rank's does.
  std::vector<int> silent;
  if (!std::ranges::all_of(origins, has_gone)) {
    for (const HangOrigin& origin : origins) {
      if (seems_dead(origin)) {
        silent.push_back(origin.participant.rank);
      }
    }
    std::erase_if(origins, seems_dead);
  }
  return silent;
}

Departure judge_departure(const ScannedJob& job, const Endings& endings,
                          const std::vector<HangOrigin>& origins) {
  const auto broke_off = [&](const HangOrigin& origin) {
    return origin.participant.presence != Presence::never_called ||
           !moves_data(origin.pending_op->call->kind) ||
           seems_to_have_failed(job, endings, origin.participant.rank);
  };
  if (std::ranges::any_of(origins, broke_off)) {
    return Departure::too_early;
  }
  int finished = 0;
  int calling = 0;
  auto unknown = std::ssize(job.layout.missing_ranks);
  bool call_is_unusual = false;
  for (int rank = 0; rank < std::ssize(job.layout.ranks); ++rank) {
    if (endings.of(rank).is_cut) {
      ++unknown;
      continue;
    }
    if (has_open_operation(job.scan.ranks[rank])) {
      ++calling;
      call_is_unusual = call_is_unusual || job.scan.ranks[rank].broke_pattern;
    } else if (endings.of(rank).left_ns) {
      ++finished;
    }
  }
  // Ranks whose records are cut or missing may be on either side.
  if (std::abs(finished - calling) > unknown) {
    return finished > calling ? Departure::in_step : Departure::too_early;
  }
  const bool ended_well = std::ranges::all_of(origins, [&](const HangOrigin& origin) {
    return finished_well(job, endings, origin.participant.rank);
  });
  return ended_well || call_is_unusual ? Departure::undecided : Departure::too_early;
}

std::vector<int> at_fault_in(const ScannedJob& job, const Deadlock& deadlock) {
  // Ranks also leave their pattern rightly, as for an evaluation. So it counts only where most of
  // the job keeps to it, or where all make the same calls and differ in the order alone.
  int strayed_in_job = 0;
  int kept_in_job = 0;
  for (const RankScan& rank : job.scan.ranks) {
    if (has_open_operation(rank)) {
      ++(rank.broke_pattern ? strayed_in_job : kept_in_job);
    }
  }
  const bool all_called = std::ranges::none_of(
      deadlock.waits, [](const PendingOp* wait) { return has(*wait, Presence::never_called); });
  std::vector<int> strayed = deadlock.ranks;
  std::erase_if(strayed, [&](int rank) { return !job.scan.ranks[rank].broke_pattern; });
  if (!strayed.empty() && strayed.size() < deadlock.ranks.size() &&
      (strayed_in_job < kept_in_job || all_called)) {
    return strayed;
  }
  for (const PendingOp* wait : deadlock.waits) {
    std::vector<int> against = deadlock.ranks;
    std::erase_if(against,
                  [&](int rank) { return std::ranges::binary_search(wait->waiters, rank); });
    if (!against.empty() && against.size() * 2 < deadlock.ranks.size()) {
      return against;
    }
  }
  // All send first, or all receive first: each makes the same mistake.
  const auto own_op = [&](int rank) {
    const std::vector<KeptCall>& open = job.scan.ranks[rank].open_calls;
    return open.empty() ? Op::other : open.front().op;
  };
  const Op first = own_op(deadlock.ranks.front());
  const bool is_symmetric =
      kind_of(first) == Kind::p2p &&
      std::ranges::count(deadlock.ranks, first, own_op) == std::ssize(deadlock.ranks);
  return is_symmetric ? deadlock.ranks : std::vector<int>();
}

bool is_between_inits(const Deadlock& deadlock) {
  return std::ranges::all_of(deadlock.waits, [](const PendingOp* wait) {
    return creates_communicator(wait->call->op) && wait->call->parent_endpoint == kNobody;
  });
}

}  // namespace nccltap::analysis
