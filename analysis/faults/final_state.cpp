#include "analysis/faults/final_state.h"

#include <algorithm>
#include <csignal>
#include <cstddef>

#include "analysis/faults/participation.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/row_times.h"

namespace nccltap::analysis {
namespace {

// A rank that has only just entered an operation is not held there by anyone's fault.
constexpr double kLongEnoughToExplain = 5e9;
// A job that ends, or is told to, aborts whatever happens to be in flight.
constexpr double kLeastAbortedWait = 100e6;
// A sound job's waits vary, but seldom by this factor. Beyond the stall time a small margin does.
constexpr double kFarLonger = 4;
constexpr double kLonger = 1.25;
// After Ctrl-C, Python may take this long to get to its communicators.
constexpr double kLongestCleanUp = 10e9;

// When it began to wait there. A launch cannot have before the GPU finished its previous one.
std::optional<std::int64_t> start_of_wait(const RankScan& rank, const KeptCall& call) {
  std::optional<std::int64_t> since = call.called_ns;
  keep_greatest(since, call.started_ns);
  if (!call.started_ns && call.status != Status::calling && call.status != Status::running) {
    keep_greatest(since, rank.last_gpu_end_ns);
  }
  return since;
}

std::optional<std::int64_t> end_of_wait(const ScannedJob& job, int rank, const KeptCall& call) {
  if (call.status == Status::aborted && call.endpoint != kNobody) {
    if (const std::optional<std::int64_t> aborted = job.scan.endpoints[call.endpoint].aborted_ns) {
      return aborted;
    }
  }
  return plausible(job.layout.process_of(rank).heartbeat_ns);
}

}  // namespace

FinalState::FinalState(const ScannedJob& job, const Endings& endings,
                       std::optional<LongestWait> longest, std::int64_t stall_ns)
    : job_(job),
      endings_(endings),
      longest_(longest),
      stall_ns_(static_cast<double>(stall_ns)),
      waits_of_(job.layout.ranks.size()),
      next_waits_(job.layout.ranks.size()),
      is_stalled_(job.layout.ranks.size()) {
  for (int rank = 0; rank < std::ssize(job.layout.ranks); ++rank) {
    // What is open in a stale file has long ended.
    if (!endings.of(rank).is_stale) {
      add_open_calls(rank);
      add_unwatched_calls(rank);
    }
  }
  for (PendingOp& pending_op : pending_ops_) {
    doubt_cut_files(pending_op);
    find_absent(pending_op);
    judge_brief_wait(pending_op);
  }
  for (int index = 0; index < std::ssize(pending_ops_); ++index) {
    drop_needless_waits(index);
  }
}

// Takes away the waits that do not explain why their rank is absent elsewhere.
void FinalState::drop_needless_waits(int index) {
  PendingOp& pending_op = pending_ops_[index];
  const auto is_teardown = [&](int wait) { return ends_communicator(pending_ops_[wait].call->op); };
  for (const int absent : pending_op.absent) {
    const Participant& participant = pending_op.participants[absent];
    if (participant.call != nullptr) {
      // A rank that the others wait for in an operation does not itself wait there.
      std::erase(waits_of_[participant.rank], index);
      std::erase(pending_op.waiters, participant.rank);
    } else if (moves_data(pending_op.call->kind) &&
               participant.presence == Presence::never_called) {
      // It ends a communicator on which others still wait for it, and waits there by its own fault.
      std::erase_if(waits_of_[participant.rank], is_teardown);
    }
  }
  // A rank that raises an exception leaves behind what it had posted.
  for (const int waiter : pending_op.waiters) {
    const auto outlived_it = [&](int absent) {
      return endings_.went_before(waiter, pending_op.participants[absent].rank);
    };
    if (endings_.of(waiter).exited && !is_stalled_[waiter] &&
        std::ranges::all_of(pending_op.absent, outlived_it)) {
      std::erase(waits_of_[waiter], index);
    }
  }
}

// As a launcher kills the other ranks of its host once one has gone.
bool FinalState::was_killed_early(int rank) const {
  const Ending& ending = endings_.of(rank);
  return !ending.exited && ending.last_ns && endings_.last_ns() > *ending.last_ns + kEndingTogether;
}

// A running job may yet go on, so it gets the stall time. One that has ended is held against its
// own past.
double FinalState::longest_sound_wait(int rank, const KeptCall& call, int group) const {
  const double least = std::min<double>(kEndingTogether, stall_ns_);
  const bool has_stale_id =
      creates_communicator(call.op) && group != kNobody && job_.layout.groups[group].is_reused;
  if (!endings_.job_has_ended() || (!longest_ && !has_stale_id)) {
    return stall_ns_;
  }
  const LongestWait longest = longest_.value_or(LongestWait{});
  const bool is_timed = call.started_ns && job_.scan.ranks[rank].is_fully_timed();
  const double usual = is_timed ? longest.running_ns : longest.pending_ns;
  return std::min(std::max(least, kFarLonger * usual), std::max(stall_ns_, kLonger * usual));
}

// As after Ctrl-C. A rank that is stuck does not leave, and one that failed left before the others.
bool FinalState::is_leaving_with(int rank, const Participant& participant) const {
  return participant.rank != kNobody && endings_.of(rank).left_ns &&
         endings_.of(participant.rank).left_ns && !endings_.went_before(participant.rank, rank) &&
         !endings_.went_before(rank, participant.rank);
}

// Whether the rank aborted the operation for being late, and not merely on its way out.
bool FinalState::gave_up(int rank, const PendingOp& pending_op, double waited) const {
  const auto is_idle = [&](const Participant& participant) {
    return participant.presence == Presence::never_called && !is_leaving_with(rank, participant) &&
           job_.scan.ranks[participant.rank].open_calls.empty();
  };
  const bool has_reason =
      !endings_.of(rank).left_ns || std::ranges::any_of(pending_op.participants, is_idle);
  // A dump has no times to compare with, and its aborts are PyTorch's time-outs.
  const bool has_times = longest_ && job_.scan.ranks[rank].placed_launches > 0;
  return waited > std::max<double>(has_reason ? kLeastAbortedWait : kEndingTogether,
                                   has_times ? 2 * longest_->pending_ns : 0);
}

void FinalState::add_open_calls(int rank) {
  const std::vector<KeptCall>& calls = job_.scan.ranks[rank].open_calls;
  for (const KeptCall& call : calls) {
    const KeptCall& first = calls.front();
    const bool is_first = &call == &first || (call.launch && call.launch == first.launch);
    // A call that blocks behind an unfinished launch may only be waiting for room in the queue.
    const bool is_active = is_first || call.status == Status::running || call.started_ns ||
                           (call.status == Status::calling &&
                            (first.status == Status::calling || creates_communicator(call.op) ||
                             changes_communicator(call.op)));
    const bool is_next = !is_active && first.op == Op::recv && call.kind == Kind::coll &&
                         start_is_unseen(job_, rank, call) && !next_waits_[rank];
    if (!is_active && !is_next) {
      continue;
    }
    const int index = pending_op_of(rank, call);
    if (is_next) {
      next_waits_[rank] = index;
    } else {
      add_waiter(rank, call, index);
    }
  }
}

// Without completions, a call has surely not ended only if some member never made it.
void FinalState::add_unwatched_calls(int rank) {
  if (job_.layout.process_of(rank).exited) {
    return;
  }
  const auto wait_if_absent = [&](const KeptCall& call) {
    const int index = pending_op_of(rank, call);
    if (has(pending_ops_[index], Presence::never_called)) {
      add_waiter(rank, call, index);
    }
  };
  const auto consider = [&](int endpoint, const Reach& reach, std::optional<int> peer) {
    if (reach.status != Status::issued || !reach.last_seq) {
      return;
    }
    const KeptCall call{.endpoint = endpoint,
                        .kind = peer ? Kind::p2p : Kind::coll,
                        .op = reach.op,
                        .status = Status::issued,
                        .name = std::string(reach.op == Op::other ? "" : name_of(reach.op)),
                        .seq = reach.last_seq,
                        .peer = peer,
                        .called_ns = reach.last_call_ns};
    wait_if_absent(unwatched_.emplace_back(call));
  };
  for (const int endpoint : job_.layout.ranks[rank].endpoints) {
    const EndpointScan& scanned = job_.scan.endpoints[endpoint];
    consider(endpoint, scanned.collectives, std::nullopt);
    if (const KeptCall* const replay = scanned.last_unwatched_replay.get()) {
      wait_if_absent(*replay);
    }
    for (const auto& [peer, traffic] : scanned.peers) {
      consider(endpoint, traffic.sent, peer);
      consider(endpoint, traffic.received, peer);
    }
  }
}

int FinalState::pending_op_of(int rank, const KeptCall& call) {
  const Layout& layout = job_.layout;
  const int endpoint = call.parent_endpoint != kNobody ? call.parent_endpoint : call.endpoint;
  const int group = endpoint == kNobody ? kNobody : layout.endpoints[endpoint].group;
  int from = kNobody;
  int to = kNobody;
  std::int64_t number = call.seq.value_or(0);
  if (call.kind == Kind::setup) {
    number = call.parent_endpoint != kNobody ? 1 + job_.scan.endpoints[endpoint].splits_begun
                                             : static_cast<int>(creates_communicator(call.op));
    number = changes_communicator(call.op) ? -static_cast<int>(call.op) : number;
  }
  if (endpoint == kNobody || (call.kind != Kind::setup && !call.seq)) {
    // Nobody else can be shown to share it.
    from = rank;
  } else if (call.kind == Kind::p2p) {
    const int own = layout.endpoints[endpoint].comm_rank.value_or(kNobody);
    from = call.op == Op::send ? own : call.peer.value_or(kNobody);
    to = call.op == Op::send ? call.peer.value_or(kNobody) : own;
  }
  const Key key{group, static_cast<int>(call.kind), number, call.replay.value_or(0), from, to};
  const auto [found, is_new] = numbers_.try_emplace(key, pending_ops_.size());
  if (is_new) {
    PendingOp& pending_op = pending_ops_.emplace_back();
    pending_op.call = &call;
    pending_op.group = group;
    pending_op.participants = participation_at(job_, call);
    pending_op.overtaken = needs_all_members(call.op) && has(pending_op, Presence::finished);
  }
  return found->second;
}

FinalState::Wait FinalState::judge_wait(int rank, const KeptCall& call,
                                        const PendingOp& pending_op) const {
  const RankScan& scanned = job_.scan.ranks[rank];
  const int host = job_.layout.ranks[rank].host;
  const std::optional<std::int64_t> since_ns =
      job_.clocks.aligned(host, start_of_wait(scanned, call));
  std::optional<std::int64_t> until_ns = job_.clocks.aligned(host, end_of_wait(job_, rank, call));
  const bool was_stopped = endings_.stop_ns() && endings_.stop_ns() <= until_ns;
  until_ns = was_stopped ? endings_.stop_ns() : until_ns;
  const bool has_times = since_ns && until_ns;
  const double waited = has_times ? std::max(static_cast<double>(*until_ns - *since_ns), 0.0) : 0;

  const auto leaves_too = [&](const Participant& participant) {
    return participant.presence != Presence::never_called || is_leaving_with(rank, participant);
  };
  const bool may_be_cleaning_up = waited <= std::min(kLongestCleanUp, stall_ns_) &&
                                  !endings_.stop_ns() && has(pending_op, Presence::never_called) &&
                                  std::ranges::all_of(pending_op.participants, leaves_too);
  const double limit = longest_sound_wait(rank, call, pending_op.group);
  const bool aborted = call.status == Status::aborted && !was_stopped && !may_be_cleaning_up &&
                       (!has_times || gave_up(rank, pending_op, waited));
  const bool is_overdue = waited > limit && !may_be_cleaning_up;
  // Where the timer had stalled it may have ended long ago, unless a member never called it.
  const bool is_certain = call.status != Status::unknown || has(pending_op, Presence::never_called);
  // Hosts run ahead of their GPUs, so one unmatched unwatched transfer proves little.
  const bool can_stall = call.status != Status::issued || call.kind == Kind::coll;
  // Its file ends before the news that it went on.
  const bool is_outdated = pending_op.overtaken && endings_.of(rank).is_cut;
  return {.since_ns = since_ns,
          .length_ns = waited,
          .is_long = waited >= std::min(limit / 4, kLongEnoughToExplain),
          .was_given_up = aborted,
          .is_hung = is_certain && can_stall && !is_outdated && (aborted || is_overdue)};
}

void FinalState::add_waiter(int rank, const KeptCall& call, int index) {
  PendingOp& pending_op = pending_ops_[index];
  const Wait wait = judge_wait(rank, call, pending_op);
  if (wait.is_hung) {
    pending_op.stalled = true;
    is_stalled_[rank] = true;
  }
  pending_op.aborted = pending_op.aborted || wait.was_given_up;
  if (wait.length_ns > pending_op.waited || !pending_op.since_ns) {
    pending_op.waited = wait.length_ns;
    pending_op.since_ns = wait.since_ns;
  }
  pending_op.began_ns = std::min(pending_op.began_ns, wait.since_ns.value_or(pending_op.began_ns));
  pending_op.lasted = pending_op.lasted || !was_killed_early(rank);

  const auto own = std::ranges::find(pending_op.participants, &call, &Participant::call);
  const bool is_queued = own == pending_op.participants.end()
                             ? call.status == Status::queued && !start_is_unseen(job_, rank, call)
                             : own->presence == Presence::queued;
  // An abort that was recorded without times says nothing of who had started.
  const bool surely_queued =
      is_queued && (call.status != Status::aborted || has(pending_op, Presence::entered));
  if (surely_queued || pending_op.overtaken) {
    return;
  }
  pending_op.waiters.push_back(rank);
  // A job that restarts within its processes goes on after an abort.
  const std::optional<std::int64_t> until_ns = end_of_wait(job_, rank, call);
  const bool went_on = call.status == Status::aborted && until_ns &&
                       job_.scan.ranks[rank].last_gpu_end_ns > *until_ns + kEndingTogether;
  const bool was_cut_short = has(pending_op, Presence::never_called) && was_killed_early(rank);
  if (!went_on && (call.status == Status::aborted || wait.is_long || was_cut_short)) {
    waits_of_[rank].push_back(index);
  }
}

// What a rank had done when its file ended stays done. What it had not done, it may have since.
void FinalState::doubt_cut_files(PendingOp& pending_op) const {
  for (Participant& participant : pending_op.participants) {
    if (participant.rank == kNobody || participant.presence <= Presence::entered) {
      continue;
    }
    const Ending& ending = endings_.of(participant.rank);
    if (ending.is_stale ||
        (ending.is_cut && !is_stalled_[participant.rank] &&
         (!ending.last_ns || record_ends_before(participant.rank, pending_op)))) {
      participant.presence = Presence::unsure;
    }
  }
}

void FinalState::find_absent(PendingOp& pending_op) const {
  sort_unique(pending_op.waiters);
  const bool some_launched = has(pending_op, Presence::entered) ||
                             has(pending_op, Presence::perhaps_entered) ||
                             has(pending_op, Presence::finished);
  // Connecting needs every member, so those inside the call then wait like the rest.
  const bool may_be_connecting =
      has(pending_op, Presence::never_called) &&
      (!some_launched || (pending_op.call->flags & flag::kFirstUse) != 0);
  // It would not have ended anyway, so those that went while they waited in it are not to blame.
  const bool lacks_a_call = has(pending_op, Presence::never_called);
  for (int index = 0; index < std::ssize(pending_op.participants); ++index) {
    const Participant& participant = pending_op.participants[index];
    const bool waits = std::ranges::binary_search(pending_op.waiters, participant.rank);
    bool absent =
        participant.presence == Presence::never_called ||
        (participant.presence == Presence::queued && !waits) ||
        (participant.presence == Presence::calling && some_launched && !may_be_connecting);
    if (participant.call != nullptr) {
      const bool lost_its_gpu = endings_.of(participant.rank).had_gpu_error &&
                                participant.call->status == Status::unknown &&
                                has(pending_op, Presence::entered);
      absent =
          absent || lost_its_gpu || (pending_op.overtaken && !endings_.of(participant.rank).is_cut);
    }
    // Unseen replays or lost calls cannot explain a rank that has gone.
    if (!absent && !lacks_a_call && participant.rank != kNobody &&
        participant.presence != Presence::finished) {
      absent = died_before(participant.rank, pending_op) || left_before(participant, pending_op);
    }
    if (absent) {
      pending_op.absent.push_back(index);
    }
  }
}

// Below the stall time, the length of a wait is not all that tells.
void FinalState::judge_brief_wait(PendingOp& pending_op) const {
  if (!endings_.job_has_ended()) {
    return;
  }
  if (pending_op.stalled) {
    // All members may be at work: connecting, or running the kernels before it.
    pending_op.stalled =
        pending_op.waited > stall_ns_ || pending_op.aborted ||
        (!pending_op.absent.empty() && !pending_op.waiters.empty()) ||
        has(pending_op, Presence::entered) ||
        (has(pending_op, Presence::unsure) && !pending_op.waiters.empty()) ||
        (pending_op.group != kNobody && job_.layout.groups[pending_op.group].is_reused &&
         creates_communicator(pending_op.call->op));
    return;
  }
  // A rank that fails before its first call leaves no file. The launcher then ends those that wait
  // for it, though `nccltap run` was not told to stop.
  const auto was_ended = [&](int rank) { return endings_.of(rank).signal == SIGTERM; };
  if (creates_communicator(pending_op.call->op) && has(pending_op, Presence::no_file) &&
      job_.layout.missing_ranks.size() <= pending_op.waiters.size() &&
      std::ranges::any_of(pending_op.waiters, was_ended)) {
    pending_op.stalled = pending_op.abandoned = true;
    return;
  }
  std::vector<int> gone = pending_op.absent;
  std::erase_if(gone, [&](int absent) {
    const Participant& participant = pending_op.participants[absent];
    const Ending& ending = endings_.of(participant.rank);
    // A rank that lived on into the wait may have been cleaning up after Ctrl-C.
    const bool died_at_once =
        died_before(participant.rank, pending_op) && was_outlived(participant.rank, pending_op) &&
        pending_op.waited >= static_cast<double>(ending.heartbeat_period_ns) &&
        ending.last_ns < pending_op.since_ns.value_or(0) + (ending.heartbeat_period_ns / 2);
    return !died_at_once && !left_before(participant, pending_op);
  });
  if (!gone.empty() && !pending_op.overtaken) {
    pending_op.absent = std::move(gone);
    pending_op.stalled = pending_op.abandoned = true;
  }
}

bool FinalState::record_ends_before(int rank, const PendingOp& pending_op) const {
  const Ending& ending = endings_.of(rank);
  if (!ending.last_ns || !pending_op.since_ns) {
    return false;
  }
  const auto lived_on = static_cast<double>(*ending.last_ns - *pending_op.since_ns);
  return lived_on < std::min({pending_op.waited / 2, stall_ns_ / 2, kLongEnoughToExplain}) &&
         pending_op.waited - lived_on > static_cast<double>(ending.heartbeat_period_ns) / 2;
}

bool FinalState::was_outlived(int rank, const PendingOp& pending_op) const {
  return std::ranges::any_of(pending_op.participants, [&](const Participant& other) {
    const bool is_held =
        other.call != nullptr || std::ranges::binary_search(pending_op.waiters, other.rank);
    return is_held && endings_.went_before(rank, other.rank);
  });
}

bool FinalState::died_before(int rank, const PendingOp& pending_op) const {
  const Ending& ending = endings_.of(rank);
  return !ending.exited && !ending.is_cut && record_ends_before(rank, pending_op);
}

bool FinalState::left_before(const Participant& participant, const PendingOp& pending_op) const {
  const Ending& ending = endings_.of(participant.rank);
  // Ending a communicator waits for the rank's own calls on it.
  const bool has_gone = ending.exited || participant.presence == Presence::never_called;
  return ending.left_ns && has_gone && !is_stalled_[participant.rank] &&
         was_outlived(participant.rank, pending_op);
}

}  // namespace nccltap::analysis
