#include "analysis/attendance.h"

#include <algorithm>
#include <utility>

#include "analysis/arithmetic.h"

namespace nccltap::analysis {
namespace {

// Members beyond these are not listed one by one: a damaged file may claim any size.
constexpr int kMostWithoutSeat = 1 << 16;

// Calls that it made since that time may have no row.
bool was_paused_since(const RankScan& rank, std::optional<std::int64_t> time_ns) {
  return rank.paused_until_ns && rank.paused_until_ns >= time_ns;
}

// It may wait for another rank in an unseen replay, or in a call that has no row.
bool may_wait_unseen(const RankScan& rank) {
  return has_unseen_replays(rank) || rank.was_filtered ||
         was_paused_since(rank, rank.last_gpu_end_ns);
}

bool is_first_launch(const RankScan& rank, const KeptCall& call) {
  const auto first = std::ranges::find_if(
      rank.open_calls, [](const KeptCall& open) { return moves_data(open.kind); });
  return &*first == &call || (call.launch && first->launch == call.launch);
}

Presence presence_in(const Study& study, int rank, const KeptCall& call) {
  if (call.status == Status::calling || call.kind == Kind::setup) {
    return Presence::calling;
  }
  if (call.status == Status::running || (call.status == Status::aborted && call.started_ns)) {
    return Presence::entered;
  }
  return start_is_unseen(study, rank, call) && is_first_launch(study.scan.ranks[rank], call)
             ? Presence::perhaps_entered
             : Presence::queued;
}

// For a member that has no unfinished row of that operation.
Presence presence_by_reach(const RankScan& rank, int seat, const Reach& reach,
                           const KeptCall& call) {
  if (reach.last_seq < call.seq) {
    const bool may_lack_it = rank.may_lack_its_last_calls || has_unseen_replays(rank) ||
                             was_paused_since(rank, reach.last_call_ns);
    return may_lack_it ? Presence::unsure : Presence::never_called;
  }
  const bool behind_open_call = std::ranges::any_of(rank.open_calls, [&](const KeptCall& open) {
    return open.seat == seat && open.kind == call.kind && open.seq < call.seq &&
           (open.kind == Kind::coll || open.op != call.op);
  });
  if (behind_open_call) {
    return Presence::queued;
  }
  const bool is_certain = reach.status == Status::ok || !rank.has_gaps;
  return is_certain && reach.status != Status::issued && reach.status != Status::captured
             ? Presence::finished
             : Presence::called;
}

Presence presence_in_replay(const SeatScan& seat, const KeptCall& call) {
  const auto latest = seat.replays.find(call.seq.value_or(0));
  if (call.kind != Kind::coll || seat.replays.empty()) {
    return Presence::unsure;
  }
  return latest != seat.replays.end() && latest->second >= call.replay ? Presence::finished
                                                                       : Presence::never_called;
}

// `op` and `peer` are what that member's own call would have.
Attendee attendee_on(const Study& study, int seat, const KeptCall& call, Op op,
                     std::optional<int> peer) {
  const int index = study.layout.seats[seat].rank;
  const RankScan& rank = study.scan.ranks[index];
  const SeatScan& scanned = study.scan.seats[seat];
  Attendee attendee{.rank = index, .global = study.layout.ranks[index].global};
  for (const KeptCall& open : rank.open_calls) {
    if (open.seat == seat && open.kind == call.kind && open.seq == call.seq &&
        open.replay == call.replay &&
        (call.kind == Kind::coll || (open.op == op && open.peer == peer))) {
      attendee.presence = presence_in(study, index, open);
      attendee.call = &open;
      return attendee;
    }
  }
  Reach reach = scanned.collectives;
  if (call.kind == Kind::p2p) {
    const auto found = scanned.peers.find(peer.value_or(kNobody));
    const PeerScan traffic = found == scanned.peers.end() ? PeerScan{} : found->second;
    reach = op == Op::send ? traffic.sent : traffic.received;
  }
  attendee.own = {
      .rank = index, .seat = seat, .kind = call.kind, .seq = call.seq, .op = op, .peer = peer};
  attendee.presence =
      call.replay ? presence_in_replay(scanned, call) : presence_by_reach(rank, seat, reach, call);
  return attendee;
}

// It may have a file all the same, if it never began to join that communicator.
Attendee attendee_without_seat(const Study& study, const Group& group, int comm_rank) {
  const Layout& layout = study.layout;
  Attendee attendee{.global = layout.global_in(group, comm_rank)};
  attendee.rank = attendee.global ? layout.rank_numbered(*attendee.global) : kNobody;
  if (group.adopted) {
    attendee.presence = Presence::unsure;
  } else if (attendee.rank != kNobody) {
    attendee.presence = Presence::never_called;
  } else if (!layout.missing_ranks.empty()) {
    attendee.presence = Presence::no_file;
  }
  return attendee;
}

// Where the group's own members do not imply who is missing, the job as a whole may: if just as
// many ranks have no file, or are idle outside NCCL.
void name_by_elimination(const Study& study, const Group& group, bool in_setup,
                         std::vector<Attendee>& attendees) {
  const Layout& layout = study.layout;
  const auto unnamed = std::ranges::count(attendees, std::optional<int>(), &Attendee::global);
  if (unnamed == 0 || group.adopted) {
    return;
  }
  std::vector<Attendee> candidates;
  candidates.reserve(layout.missing_ranks.size());
  for (const int global : layout.missing_ranks) {
    candidates.push_back({.global = global, .presence = Presence::no_file});
  }
  for (int rank = 0; in_setup && rank < std::ssize(layout.ranks); ++rank) {
    if (study.scan.ranks[rank].open_calls.empty()) {
      candidates.push_back({rank, layout.ranks[rank].global, Presence::never_called});
    }
  }
  std::erase_if(candidates, [&](const Attendee& candidate) {
    return std::ranges::find(attendees, candidate.global, &Attendee::global) != attendees.end();
  });
  if (std::ssize(candidates) == unnamed) {
    std::erase_if(attendees, [](const Attendee& attendee) { return !attendee.global; });
    attendees.insert(attendees.end(), candidates.begin(), candidates.end());
  }
}

void add_seatless(const Study& study, const Group& group, bool in_setup,
                  std::vector<Attendee>& attendees) {
  const Layout& layout = study.layout;
  if (group.missing() == 0) {
    return;
  }
  if (!layout.seats[group.seats.front()].comm_rank) {
    attendees.push_back({.presence = Presence::unsure});
    return;
  }
  for (int member = 0; member < std::min(group.size.value_or(0), kMostWithoutSeat); ++member) {
    if (layout.seat_in(group, member) == kNobody) {
      attendees.push_back(attendee_without_seat(study, group, member));
      // A rank that made the communicator, and then used it, cannot lack it in its file.
      if (!in_setup && attendees.back().presence == Presence::never_called &&
          !study.scan.seats[group.seats.front()].created_by.empty()) {
        attendees.back() = {.presence = Presence::unsure};
      }
    }
  }
  name_by_elimination(study, group, in_setup, attendees);
}

std::vector<Attendee> attendance_at_setup(const Study& study, const KeptCall& call) {
  const Layout& layout = study.layout;
  const bool is_split = call.parent_seat != kNobody;
  const Group& group = layout.group_of(is_split ? call.parent_seat : call.seat);
  std::vector<Attendee> attendees;
  for (const int seat : group.seats) {
    const int rank = layout.seats[seat].rank;
    const SeatScan& scanned = study.scan.seats[seat];
    Attendee attendee{
        .rank = rank, .global = layout.ranks[rank].global, .presence = Presence::called};
    const auto is_inside = [&](const KeptCall& open) {
      return open.seat == seat && open.op == call.op;
    };
    bool has_not_begun = ends_communicator(call) && !scanned.left_ns;
    if (is_split) {
      has_not_begun = scanned.splits_begun < study.scan.seats[call.parent_seat].splits_begun;
    } else if (changes_communicator(call.op)) {
      // No member gets through such a call before all have made it.
      has_not_begun = std::ranges::none_of(study.scan.ranks[rank].open_calls, is_inside);
    }
    if (has_not_begun) {
      attendee.presence = Presence::never_called;
    }
    for (const KeptCall& open : study.scan.ranks[rank].open_calls) {
      if (!has_not_begun && open.kind == Kind::setup &&
          (is_split ? open.parent_seat : open.seat) == seat) {
        attendee.presence = Presence::calling;
        attendee.call = &open;
      }
    }
    attendees.push_back(attendee);
  }
  add_seatless(study, group, creates_communicator(call.op) && !is_split, attendees);
  if (!group.size) {
    attendees.push_back({.presence = Presence::unsure});
  }
  return attendees;
}

// All members sample the same operations. So where one was seen to start, another's start was
// watched too, unless its row says otherwise.
std::vector<Attendee> with_starts_settled(const Study& study, std::vector<Attendee> attendees) {
  if (std::ranges::count(attendees, Presence::entered, &Attendee::presence) > 0) {
    for (Attendee& attendee : attendees) {
      if (attendee.presence == Presence::perhaps_entered &&
          attendee.call->status != Status::unknown &&
          (attendee.call->flags & flag::kUnsampled) == 0) {
        attendee.presence = Presence::queued;
      }
    }
  }
  for (Attendee& attendee : attendees) {
    if (attendee.presence == Presence::queued && may_wait_unseen(study.scan.ranks[attendee.rank])) {
      attendee.presence = Presence::unsure;
    }
  }
  return attendees;
}

std::vector<Attendee> attendance_at_transfer(const Study& study, const KeptCall& call, int peer) {
  const Layout& layout = study.layout;
  const Group& group = layout.group_of(call.seat);
  std::vector<Attendee> attendees{attendee_on(study, call.seat, call, call.op, call.peer)};
  if (const int other = layout.seat_in(group, peer); other != kNobody) {
    attendees.push_back(attendee_on(study, other, call, call.op == Op::send ? Op::recv : Op::send,
                                    layout.seats[call.seat].comm_rank));
  } else {
    attendees.push_back(attendee_without_seat(study, group, peer));
    name_by_elimination(study, group, false, attendees);
  }
  return with_starts_settled(study, std::move(attendees));
}

std::vector<Attendee> attendance_on_record(const Study& study, const KeptCall& call) {
  if (call.kind == Kind::setup) {
    const bool is_placed = call.seat != kNobody || call.parent_seat != kNobody;
    return is_placed ? attendance_at_setup(study, call) : std::vector<Attendee>();
  }
  if (call.seat == kNobody || !call.seq || call.kind == Kind::rma) {
    return {};
  }
  if (call.kind == Kind::p2p) {
    return call.peer ? attendance_at_transfer(study, call, *call.peer) : std::vector<Attendee>();
  }
  const Group& group = study.layout.group_of(call.seat);
  std::vector<Attendee> attendees;
  attendees.reserve(group.seats.size());
  for (const int seat : group.seats) {
    attendees.push_back(attendee_on(study, seat, call, call.op, std::nullopt));
  }
  add_seatless(study, group, false, attendees);
  return with_starts_settled(study, std::move(attendees));
}

}  // namespace

bool start_is_unseen(const Study& study, int rank, const KeptCall& call) {
  if (call.status == Status::unknown || (call.flags & flag::kUnsampled) != 0) {
    return true;
  }
  // Files from elsewhere may lack that flag. Then only a rank that times everything surely watched.
  const RankScan& scanned = study.scan.ranks[rank];
  return call.timing == Timing::none && scanned.placed_launches < scanned.ended_launches &&
         !study.layout.process_of(rank).find_fact(fact::kVersion);
}

std::vector<Attendee> attendance_at(const Study& study, const KeptCall& call) {
  std::vector<Attendee> attendees = attendance_on_record(study, call);
  for (Attendee& attendee : attendees) {
    if (attendee.presence != Presence::never_called || attendee.rank == kNobody) {
      continue;
    }
    // With nothing on record since a pause or damage, it may be waiting for another rank.
    const RankScan& rank = study.scan.ranks[attendee.rank];
    const bool lost_its_last_end = !study.layout.process_of(attendee.rank).damage.empty() &&
                                   rank.last_call && rank.last_call->status == Status::issued;
    if (lost_its_last_end || was_paused_since(rank, rank.last_ns)) {
      attendee.presence = Presence::unsure;
    }
  }
  return attendees;
}

}  // namespace nccltap::analysis
