#include "analysis/standstill.h"

#include <algorithm>
#include <csignal>
#include <cstddef>

#include "analysis/arithmetic.h"
#include "analysis/attendance.h"
#include "analysis/row_times.h"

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

std::optional<std::int64_t> end_of_wait(const Study& study, int rank, const KeptCall& call) {
  if (call.status == Status::aborted && call.seat != kNobody) {
    if (const std::optional<std::int64_t> aborted = study.scan.seats[call.seat].aborted_ns) {
      return aborted;
    }
  }
  return plausible(study.layout.process_of(rank).heartbeat_ns);
}

}  // namespace

Standstill::Standstill(const Study& study, const Endings& endings,
                       std::optional<LongestWait> longest, std::int64_t stall_ns)
    : study_(study),
      endings_(endings),
      longest_(longest),
      stall_ns_(static_cast<double>(stall_ns)),
      waits_of_(study.layout.ranks.size()),
      next_waits_(study.layout.ranks.size()),
      is_stalled_(study.layout.ranks.size()) {
  for (int rank = 0; rank < std::ssize(study.layout.ranks); ++rank) {
    // What is open in a stale file has long ended.
    if (!endings.of(rank).is_stale) {
      add_open_calls(rank);
      add_unwatched_calls(rank);
    }
  }
  for (Blockage& blockage : blockages_) {
    doubt_cut_files(blockage);
    find_absent(blockage);
    judge_brief_wait(blockage);
  }
  for (int index = 0; index < std::ssize(blockages_); ++index) {
    drop_needless_waits(index);
  }
}

// Takes away the waits that do not explain why their rank is absent elsewhere.
void Standstill::drop_needless_waits(int index) {
  Blockage& blockage = blockages_[index];
  const auto is_teardown = [&](int wait) { return ends_communicator(*blockages_[wait].call); };
  for (const int absent : blockage.absent) {
    const Attendee& attendee = blockage.attendees[absent];
    if (attendee.call != nullptr) {
      // A rank that the others wait for in an operation does not itself wait there.
      std::erase(waits_of_[attendee.rank], index);
      std::erase(blockage.waiters, attendee.rank);
    } else if (moves_data(blockage.call->kind) && attendee.presence == Presence::never_called) {
      // It ends a communicator on which others still wait for it, and waits there by its own fault.
      std::erase_if(waits_of_[attendee.rank], is_teardown);
    }
  }
  // A rank that raises an exception leaves behind what it had posted.
  for (const int waiter : blockage.waiters) {
    const auto outlived_it = [&](int absent) {
      return endings_.went_before(waiter, blockage.attendees[absent].rank);
    };
    if (endings_.of(waiter).exited && !is_stalled_[waiter] &&
        std::ranges::all_of(blockage.absent, outlived_it)) {
      std::erase(waits_of_[waiter], index);
    }
  }
}

// As a launcher kills the other ranks of its host once one has gone.
bool Standstill::was_killed_early(int rank) const {
  const Ending& ending = endings_.of(rank);
  return !ending.exited && ending.last_ns && endings_.last_ns() > *ending.last_ns + kEndingTogether;
}

// A running job may yet go on, so it gets the stall time. One that has ended is held against its
// own past.
double Standstill::longest_sound_wait(int rank, const KeptCall& call, int group) const {
  const double least = std::min<double>(kEndingTogether, stall_ns_);
  const bool has_stale_id =
      creates_communicator(call.op) && group != kNobody && study_.layout.groups[group].is_reused;
  if (!endings_.job_has_ended() || (!longest_ && !has_stale_id)) {
    return stall_ns_;
  }
  const LongestWait longest = longest_.value_or(LongestWait{});
  const bool is_timed = call.started_ns && study_.scan.ranks[rank].is_fully_timed();
  const double usual = is_timed ? longest.running_ns : longest.pending_ns;
  return std::min(std::max(least, kFarLonger * usual), std::max(stall_ns_, kLonger * usual));
}

// As after Ctrl-C. A rank that is stuck does not leave, and one that failed left before the others.
bool Standstill::is_leaving_with(int rank, const Attendee& attendee) const {
  return attendee.rank != kNobody && endings_.of(rank).left_ns &&
         endings_.of(attendee.rank).left_ns && !endings_.went_before(attendee.rank, rank) &&
         !endings_.went_before(rank, attendee.rank);
}

// Whether the rank aborted the operation for being late, and not merely on its way out.
bool Standstill::gave_up(int rank, const Blockage& blockage, double waited) const {
  const auto is_idle = [&](const Attendee& attendee) {
    return attendee.presence == Presence::never_called && !is_leaving_with(rank, attendee) &&
           study_.scan.ranks[attendee.rank].open_calls.empty();
  };
  const bool has_reason =
      !endings_.of(rank).left_ns || std::ranges::any_of(blockage.attendees, is_idle);
  // A dump has no times to compare with, and its aborts are PyTorch's time-outs.
  const bool has_times = longest_ && study_.scan.ranks[rank].placed_launches > 0;
  return waited > std::max<double>(has_reason ? kLeastAbortedWait : kEndingTogether,
                                   has_times ? 2 * longest_->pending_ns : 0);
}

void Standstill::add_open_calls(int rank) {
  const std::vector<KeptCall>& calls = study_.scan.ranks[rank].open_calls;
  for (const KeptCall& call : calls) {
    const KeptCall& first = calls.front();
    const bool is_first = &call == &first || (call.launch && call.launch == first.launch);
    // A call that blocks behind an unfinished launch may only be waiting for room in the queue.
    const bool is_active = is_first || call.status == Status::running || call.started_ns ||
                           (call.status == Status::calling &&
                            (first.status == Status::calling || creates_communicator(call.op) ||
                             changes_communicator(call.op)));
    const bool is_next = !is_active && first.op == Op::recv && call.kind == Kind::coll &&
                         start_is_unseen(study_, rank, call) && !next_waits_[rank];
    if (!is_active && !is_next) {
      continue;
    }
    const int index = blockage_of(rank, call);
    if (is_next) {
      next_waits_[rank] = index;
    } else {
      add_waiter(rank, call, index);
    }
  }
}

// Without completions, a call has surely not ended only if some member never made it.
void Standstill::add_unwatched_calls(int rank) {
  if (study_.layout.process_of(rank).exited) {
    return;
  }
  const auto consider = [&](int seat, const Reach& reach, std::optional<int> peer) {
    if (reach.status != Status::issued || !reach.last_seq) {
      return;
    }
    const KeptCall call{.seat = seat,
                        .kind = peer ? Kind::p2p : Kind::coll,
                        .op = reach.op,
                        .status = Status::issued,
                        .name = std::string(reach.op == Op::other ? "" : name_of(reach.op)),
                        .seq = reach.last_seq,
                        .peer = peer,
                        .called_ns = reach.last_call_ns};
    const int index = blockage_of(rank, unwatched_.emplace_back(call));
    if (has(blockages_[index], Presence::never_called)) {
      add_waiter(rank, unwatched_.back(), index);
    }
  };
  for (const int seat : study_.layout.ranks[rank].seats) {
    const SeatScan& scanned = study_.scan.seats[seat];
    consider(seat, scanned.collectives, std::nullopt);
    for (const auto& [peer, traffic] : scanned.peers) {
      consider(seat, traffic.sent, peer);
      consider(seat, traffic.received, peer);
    }
  }
}

int Standstill::blockage_of(int rank, const KeptCall& call) {
  const Layout& layout = study_.layout;
  const int seat = call.parent_seat != kNobody ? call.parent_seat : call.seat;
  const int group = seat == kNobody ? kNobody : layout.seats[seat].group;
  int from = kNobody;
  int to = kNobody;
  std::int64_t number = call.seq.value_or(0);
  if (call.kind == Kind::setup) {
    number = call.parent_seat != kNobody ? 1 + study_.scan.seats[seat].splits_begun
                                         : static_cast<int>(creates_communicator(call.op));
    number = changes_communicator(call.op) ? -static_cast<int>(call.op) : number;
  }
  if (seat == kNobody || (call.kind != Kind::setup && !call.seq)) {
    // Nobody else can be shown to share it.
    from = rank;
  } else if (call.kind == Kind::p2p) {
    const int own = layout.seats[seat].comm_rank.value_or(kNobody);
    from = call.op == Op::send ? own : call.peer.value_or(kNobody);
    to = call.op == Op::send ? call.peer.value_or(kNobody) : own;
  }
  const Key key{group, static_cast<int>(call.kind), number, call.replay.value_or(0), from, to};
  const auto [found, is_new] = numbers_.try_emplace(key, blockages_.size());
  if (is_new) {
    Blockage& blockage = blockages_.emplace_back();
    blockage.call = &call;
    blockage.group = group;
    blockage.attendees = attendance_at(study_, call);
    blockage.overtaken = needs_all_members(call.op) && has(blockage, Presence::finished);
  }
  return found->second;
}

Standstill::Wait Standstill::judge_wait(int rank, const KeptCall& call,
                                        const Blockage& blockage) const {
  const RankScan& scanned = study_.scan.ranks[rank];
  const int host = study_.layout.ranks[rank].host;
  const std::optional<std::int64_t> since_ns =
      study_.clocks.aligned(host, start_of_wait(scanned, call));
  std::optional<std::int64_t> until_ns =
      study_.clocks.aligned(host, end_of_wait(study_, rank, call));
  const bool was_stopped = endings_.stop_ns() && endings_.stop_ns() <= until_ns;
  until_ns = was_stopped ? endings_.stop_ns() : until_ns;
  const bool has_times = since_ns && until_ns;
  const double waited = has_times ? std::max(static_cast<double>(*until_ns - *since_ns), 0.0) : 0;

  const auto leaves_too = [&](const Attendee& attendee) {
    return attendee.presence != Presence::never_called || is_leaving_with(rank, attendee);
  };
  const bool may_be_cleaning_up = waited <= std::min(kLongestCleanUp, stall_ns_) &&
                                  !endings_.stop_ns() && has(blockage, Presence::never_called) &&
                                  std::ranges::all_of(blockage.attendees, leaves_too);
  const double limit = longest_sound_wait(rank, call, blockage.group);
  const bool aborted = call.status == Status::aborted && !was_stopped && !may_be_cleaning_up &&
                       (!has_times || gave_up(rank, blockage, waited));
  const bool is_overdue = waited > limit && !may_be_cleaning_up;
  // Where the timer had stalled it may have ended long ago, unless a member never called it.
  const bool is_certain = call.status != Status::unknown || has(blockage, Presence::never_called);
  // Hosts run ahead of their GPUs, so one unmatched unwatched transfer proves little.
  const bool can_stall = call.status != Status::issued || call.kind == Kind::coll;
  // Its file ends before the news that it went on.
  const bool is_outdated = blockage.overtaken && endings_.of(rank).is_cut;
  return {.since_ns = since_ns,
          .length_ns = waited,
          .is_long = waited >= std::min(limit / 4, kLongEnoughToExplain),
          .was_given_up = aborted,
          .is_hung = is_certain && can_stall && !is_outdated && (aborted || is_overdue)};
}

void Standstill::add_waiter(int rank, const KeptCall& call, int index) {
  Blockage& blockage = blockages_[index];
  const Wait wait = judge_wait(rank, call, blockage);
  if (wait.is_hung) {
    blockage.stalled = true;
    is_stalled_[rank] = true;
  }
  blockage.aborted = blockage.aborted || wait.was_given_up;
  if (wait.length_ns > blockage.waited || !blockage.since_ns) {
    blockage.waited = wait.length_ns;
    blockage.since_ns = wait.since_ns;
  }
  blockage.began_ns = std::min(blockage.began_ns, wait.since_ns.value_or(blockage.began_ns));
  blockage.lasted = blockage.lasted || !was_killed_early(rank);

  const auto own = std::ranges::find(blockage.attendees, &call, &Attendee::call);
  const bool is_queued = own == blockage.attendees.end()
                             ? call.status == Status::queued && !start_is_unseen(study_, rank, call)
                             : own->presence == Presence::queued;
  // An abort that was recorded without times says nothing of who had started.
  const bool surely_queued =
      is_queued && (call.status != Status::aborted || has(blockage, Presence::entered));
  if (surely_queued || blockage.overtaken) {
    return;
  }
  blockage.waiters.push_back(rank);
  // A job that restarts within its processes goes on after an abort.
  const std::optional<std::int64_t> until_ns = end_of_wait(study_, rank, call);
  const bool went_on = call.status == Status::aborted && until_ns &&
                       study_.scan.ranks[rank].last_gpu_end_ns > *until_ns + kEndingTogether;
  const bool was_cut_short = has(blockage, Presence::never_called) && was_killed_early(rank);
  if (!went_on && (call.status == Status::aborted || wait.is_long || was_cut_short)) {
    waits_of_[rank].push_back(index);
  }
}

// What a rank had done when its file ended stays done. What it had not done, it may have since.
void Standstill::doubt_cut_files(Blockage& blockage) const {
  for (Attendee& attendee : blockage.attendees) {
    if (attendee.rank == kNobody || attendee.presence <= Presence::entered) {
      continue;
    }
    const Ending& ending = endings_.of(attendee.rank);
    if (ending.is_stale || (ending.is_cut && !is_stalled_[attendee.rank] &&
                            (!ending.last_ns || record_ends_before(attendee.rank, blockage)))) {
      attendee.presence = Presence::unsure;
    }
  }
}

void Standstill::find_absent(Blockage& blockage) const {
  sort_unique(blockage.waiters);
  const bool some_launched = has(blockage, Presence::entered) ||
                             has(blockage, Presence::perhaps_entered) ||
                             has(blockage, Presence::finished);
  // Connecting needs every member, so those inside the call then wait like the rest.
  const bool may_be_connecting = has(blockage, Presence::never_called) &&
                                 (!some_launched || (blockage.call->flags & flag::kFirstUse) != 0);
  // It would not have ended anyway, so those that went while they waited in it are not to blame.
  const bool lacks_a_call = has(blockage, Presence::never_called);
  for (int index = 0; index < std::ssize(blockage.attendees); ++index) {
    const Attendee& attendee = blockage.attendees[index];
    const bool waits = std::ranges::binary_search(blockage.waiters, attendee.rank);
    bool absent = attendee.presence == Presence::never_called ||
                  (attendee.presence == Presence::queued && !waits) ||
                  (attendee.presence == Presence::calling && some_launched && !may_be_connecting);
    if (attendee.call != nullptr) {
      const bool lost_its_gpu =
          study_.layout.process_of(attendee.rank).find_fact(fact::kDriverError) &&
          attendee.call->status == Status::unknown && has(blockage, Presence::entered);
      absent = absent || lost_its_gpu || (blockage.overtaken && !endings_.of(attendee.rank).is_cut);
    }
    // Unseen replays or lost calls cannot explain a rank that has gone.
    if (!absent && !lacks_a_call && attendee.rank != kNobody &&
        attendee.presence != Presence::finished) {
      absent = died_before(attendee.rank, blockage) || left_before(attendee, blockage);
    }
    if (absent) {
      blockage.absent.push_back(index);
    }
  }
}

// Below the stall time, the length of a wait is not all that tells.
void Standstill::judge_brief_wait(Blockage& blockage) const {
  if (!endings_.job_has_ended()) {
    return;
  }
  if (blockage.stalled) {
    // All members may be at work: connecting, or running the kernels before it.
    blockage.stalled =
        blockage.waited > stall_ns_ || blockage.aborted ||
        (!blockage.absent.empty() && !blockage.waiters.empty()) ||
        has(blockage, Presence::entered) ||
        (has(blockage, Presence::unsure) && !blockage.waiters.empty()) ||
        (blockage.group != kNobody && study_.layout.groups[blockage.group].is_reused &&
         creates_communicator(blockage.call->op));
    return;
  }
  // A rank that fails before its first call leaves no file. The launcher then ends those that wait
  // for it, though `nccltap run` was not told to stop.
  const auto was_ended = [&](int rank) { return endings_.of(rank).signal == SIGTERM; };
  if (creates_communicator(blockage.call->op) && has(blockage, Presence::no_file) &&
      study_.layout.missing_ranks.size() <= blockage.waiters.size() &&
      std::ranges::any_of(blockage.waiters, was_ended)) {
    blockage.stalled = blockage.abandoned = true;
    return;
  }
  std::vector<int> gone = blockage.absent;
  std::erase_if(gone, [&](int absent) {
    const Attendee& attendee = blockage.attendees[absent];
    const Ending& ending = endings_.of(attendee.rank);
    // A rank that lived on into the wait may have been cleaning up after Ctrl-C.
    const bool died_at_once =
        died_before(attendee.rank, blockage) && was_outlived(attendee.rank, blockage) &&
        blockage.waited >= static_cast<double>(ending.heartbeat_period_ns) &&
        ending.last_ns < blockage.since_ns.value_or(0) + (ending.heartbeat_period_ns / 2);
    return !died_at_once && !left_before(attendee, blockage);
  });
  if (!gone.empty() && !blockage.overtaken) {
    blockage.absent = std::move(gone);
    blockage.stalled = blockage.abandoned = true;
  }
}

bool Standstill::record_ends_before(int rank, const Blockage& blockage) const {
  const Ending& ending = endings_.of(rank);
  if (!ending.last_ns || !blockage.since_ns) {
    return false;
  }
  const auto lived_on = static_cast<double>(*ending.last_ns - *blockage.since_ns);
  return lived_on < std::min({blockage.waited / 2, stall_ns_ / 2, kLongEnoughToExplain}) &&
         blockage.waited - lived_on > static_cast<double>(ending.heartbeat_period_ns) / 2;
}

bool Standstill::was_outlived(int rank, const Blockage& blockage) const {
  return std::ranges::any_of(blockage.attendees, [&](const Attendee& other) {
    const bool is_held =
        other.call != nullptr || std::ranges::binary_search(blockage.waiters, other.rank);
    return is_held && endings_.went_before(rank, other.rank);
  });
}

bool Standstill::died_before(int rank, const Blockage& blockage) const {
  const Ending& ending = endings_.of(rank);
  return !ending.exited && !ending.is_cut && record_ends_before(rank, blockage);
}

bool Standstill::left_before(const Attendee& attendee, const Blockage& blockage) const {
  const Ending& ending = endings_.of(attendee.rank);
  // Ending a communicator waits for the rank's own calls on it.
  const bool has_gone = ending.exited || attendee.presence == Presence::never_called;
  return ending.left_ns && has_gone && !is_stalled_[attendee.rank] &&
         was_outlived(attendee.rank, blockage);
}

}  // namespace nccltap::analysis
