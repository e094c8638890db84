#include "analysis/standstill.h"

#include <algorithm>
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
// Ranks that are told to stop do so within this long of each other.
constexpr std::int64_t kEndingTogether = 2'000'000'000;
// Heartbeats are written about this late.
constexpr double kHeartbeatLag = 0.5e9;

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

Standstill::Standstill(const Study& study, std::int64_t stall_ns)
    : study_(study),
      stall_ns_(static_cast<double>(stall_ns)),
      waits_of_(study.layout.ranks.size()),
      next_waits_(study.layout.ranks.size()) {
  for (int rank = 0; rank < std::ssize(study.layout.ranks); ++rank) {
    keep_greatest(last_heartbeat_ns_, heartbeat_of(rank));
  }
  for (int rank = 0; rank < std::ssize(study.layout.ranks); ++rank) {
    add_open_calls(rank);
    add_unwatched_calls(rank);
  }
  for (Blockage& blockage : blockages_) {
    find_absent(blockage);
  }
  // A rank that the others wait for in an operation does not itself wait there.
  for (int index = 0; index < std::ssize(blockages_); ++index) {
    Blockage& blockage = blockages_[index];
    for (const int absent : blockage.absent) {
      if (const Attendee& attendee = blockage.attendees[absent]; attendee.call != nullptr) {
        std::erase(waits_of_[attendee.rank], index);
        std::erase(blockage.waiters, attendee.rank);
      }
    }
    discount_leavers(blockage);
  }
}

// A rank that ends a communicator on which others still wait for it waits there by its own fault.
void Standstill::discount_leavers(const Blockage& blockage) {
  const auto is_teardown = [&](int wait) { return ends_communicator(*blockages_[wait].call); };
  for (const int absent : blockage.absent) {
    const Attendee& attendee = blockage.attendees[absent];
    if (moves_data(blockage.call->kind) && attendee.presence == Presence::never_called) {
      std::erase_if(waits_of_[attendee.rank], is_teardown);
    }
  }
}

std::optional<std::int64_t> Standstill::heartbeat_of(int rank) const {
  return study_.clocks.aligned(study_.layout.ranks[rank].host,
                               study_.layout.process_of(rank).heartbeat_ns);
}

// As a launcher kills the other ranks of its host once one has gone.
bool Standstill::was_killed_early(int rank) const {
  const std::optional<std::int64_t> last = heartbeat_of(rank);
  return !study_.layout.process_of(rank).exited && last && last_heartbeat_ns_ &&
         static_cast<double>(*last_heartbeat_ns_ - *last) > kLongEnoughToExplain;
}

// As after Ctrl-C. A rank that is stuck does not leave, and one that failed left before the wait.
bool Standstill::absent_were_leaving_too(const Blockage& blockage, int rank, std::int64_t since,
                                         std::int64_t until) const {
  const Layout& layout = study_.layout;
  const std::optional<std::int64_t> gave_up = study_.clocks.aligned(layout.ranks[rank].host, until);
  const auto was_leaving = [&](const Attendee& attendee) {
    if (attendee.presence != Presence::never_called) {
      return true;
    }
    return std::ranges::any_of(layout.ranks[attendee.rank].seats, [&](int seat) {
      const std::optional<std::int64_t> left =
          study_.clocks.aligned(layout.ranks[attendee.rank].host, study_.scan.seats[seat].left_ns);
      return layout.seats[seat].group == blockage.group && left && gave_up &&
             *left > *gave_up - std::min((until - since) / 2, kEndingTogether) &&
             *left < *gave_up + kEndingTogether;
    });
  };
  return has(blockage, Presence::never_called) &&
         std::ranges::all_of(blockage.attendees, was_leaving);
}

void Standstill::add_open_calls(int rank) {
  const std::vector<KeptCall>& calls = study_.scan.ranks[rank].open_calls;
  for (const KeptCall& call : calls) {
    const KeptCall& first = calls.front();
    const bool is_first = &call == &first || (call.launch && call.launch == first.launch);
    // A call that blocks behind an unfinished launch may only be waiting for room in the queue.
    const bool is_active = is_first || call.status == Status::running || call.started_ns ||
                           (call.status == Status::calling &&
                            (first.status == Status::calling || creates_communicator(call.op)));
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

void Standstill::add_waiter(int rank, const KeptCall& call, int index) {
  Blockage& blockage = blockages_[index];
  const RankScan& scanned = study_.scan.ranks[rank];
  const std::optional<std::int64_t> since = start_of_wait(scanned, call);
  const std::optional<std::int64_t> until = end_of_wait(study_, rank, call);
  const double waited = since && until ? static_cast<double>(*until - *since) : 0;
  const double usual = 2 * static_cast<double>(scanned.longest_launch_ns);
  const bool was_interrupted = since && until && waited <= stall_ns_ &&
                               absent_were_leaving_too(blockage, rank, *since, *until);
  const bool aborted = call.status == Status::aborted && !was_interrupted &&
                       (!since || !until || waited > std::max(kLeastAbortedWait, usual));
  // Where the timer had stalled it may have ended long ago, unless a member never called it.
  const bool is_certain = call.status != Status::unknown || has(blockage, Presence::never_called);
  // Hosts run ahead of their GPUs, so one unmatched unwatched transfer proves little.
  const bool can_stall = call.status != Status::issued || call.kind == Kind::coll;
  blockage.stalled =
      blockage.stalled || (is_certain && can_stall && (aborted || waited > stall_ns_));
  blockage.aborted = blockage.aborted || aborted;
  const std::optional<std::int64_t> since_ns =
      study_.clocks.aligned(study_.layout.ranks[rank].host, since);
  if (waited > blockage.waited || !blockage.since_ns) {
    blockage.waited = waited;
    blockage.since_ns = since_ns;
  }
  blockage.began_ns = std::min(blockage.began_ns, since_ns.value_or(blockage.began_ns));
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
  const bool went_on =
      call.status == Status::aborted && until && scanned.last_gpu_end_ns > *until + kEndingTogether;
  const bool was_cut_short = has(blockage, Presence::never_called) && was_killed_early(rank);
  const bool was_long = waited >= std::min(stall_ns_ / 4, kLongEnoughToExplain);
  if (!went_on && (call.status == Status::aborted || was_long || was_cut_short)) {
    waits_of_[rank].push_back(index);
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
  // Those that died in it after another had gone without calling it were killed for that.
  const bool one_left_first = std::ranges::any_of(blockage.attendees, [&](const Attendee& other) {
    return other.presence == Presence::never_called &&
           (study_.layout.process_of(other.rank).exited || died_before(other.rank, blockage));
  });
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
      absent = absent || lost_its_gpu || (!one_left_first && died_before(attendee.rank, blockage));
    } else if (attendee.presence == Presence::unsure && attendee.rank != kNobody) {
      // Unseen replays or lost calls cannot explain a heartbeat that has stopped.
      absent = !one_left_first && died_before(attendee.rank, blockage);
    }
    if (absent || (blockage.overtaken && attendee.call != nullptr)) {
      blockage.absent.push_back(index);
    }
  }
}

bool Standstill::died_before(int rank, const Blockage& blockage) const {
  const Process& process = study_.layout.process_of(rank);
  const std::optional<std::int64_t> last = heartbeat_of(rank);
  if (process.exited || !last || !blockage.since_ns) {
    return false;
  }
  const auto lived_on = static_cast<double>(*last - *blockage.since_ns);
  return lived_on < std::min({blockage.waited / 2, stall_ns_ / 2, kLongEnoughToExplain}) &&
         blockage.waited - lived_on > kHeartbeatLag;
}

}  // namespace nccltap::analysis
