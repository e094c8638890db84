#include "analysis/entry_maker.h"

#include <algorithm>
#include <cstddef>
#include <utility>

namespace nccltap::analysis {
namespace {

constexpr int kMostSlots = 512;
// One launch in this many, where the pattern repeats only a few times.
constexpr std::int64_t kWarmUpAtMost = 6;
// Two events on one stream can read this much out of order.
constexpr double kEventResolution = 2e3;

}  // namespace

int slots_of(const Study& study, int seat) {
  const std::optional<StepPattern>& pattern =
      study.scan.ranks[study.layout.seats[seat].rank].pattern;
  if (!pattern) {
    return 1;
  }
  const auto found = pattern->launches_on.find(seat);
  return found != pattern->launches_on.end() && found->second <= kMostSlots ? found->second : 1;
}

EntryMaker::EntryMaker(Study& study, int source)
    : study_(study), source_(source), gap_finder_(study.layout.sources[source]->process()) {
  for (const int rank : study.layout.ranks_of(source)) {
    RankState& state = states_.emplace_back();
    state.rank = rank;
    for (const int seat : study.layout.ranks[rank].seats) {
      state.seats.push_back({.seat = seat, .slots = slots_of(study, seat)});
    }
  }
}

[[gnu::flatten]] RowContext EntryMaker::add(const Row& row, std::vector<Entry>& entries) {
  RowContext context{.place = study_.layout.place_of(source_, row), .number = rows_++};
  RankState& state = states_.size() == 1
                         ? states_.front()
                         : *std::ranges::find(states_, context.place.rank, &RankState::rank);
  for (RankState& each : states_) {
    if (each.exchange.rows() > 0 && (&each != &state || !each.exchange.continues_with(row))) {
      end_exchange(each, entries);
    }
  }
  if (gap_finder_.precedes(row)) [[unlikely]] {
    note_gap();
  }
  context.gaps = gaps_;

  if (!was_launched(row)) {
    // Making a communicator blocks the host on its peers, and a graph hides what it replays.
    ++state.breaks;
    context.step = row.step;
    return context;
  }
  context.begins_launch = state.edges.begins_launch(row);
  const RankScan& rank = study_.scan.ranks[state.rank];
  if (context.begins_launch) {
    begin_launch(row, context.place, state);
    context.launch = &state.launch;
    if (rank.marked_steps == 0 && rank.pattern) {
      // No step begins inside another, so most launches need no signature.
      const bool may_begin_step = !state.steps.step() || state.steps.step_is_whole(*rank.pattern);
      state.steps.advance(*rank.pattern,
                          may_begin_step ? Signature::of(context.place.seat, row) : Signature{});
      context.completes_step = state.steps.step_is_whole(*rank.pattern);
      state.launch.warming_up =
          state.steps.step() < 1 && state.launches * kWarmUpAtMost <= rank.launches;
    } else if (rank.marked_steps > 0) {
      // A profile's first step is seldom the job's, which is numbered 0 or 1.
      state.launch.warming_up = rank.least_step <= 1 && row.step <= rank.least_step &&
                                state.launches * kWarmUpAtMost <= rank.launches;
    }
  }
  copy_in_parts(context.step, rank.marked_steps > 0 ? row.step : state.steps.step());
  if (context.place.seat != kNobody) {
    add_entry(row, context.place, state, entries);
  }
  return context;
}

void EntryMaker::finish(std::vector<Entry>& entries) {
  for (RankState& state : states_) {
    if (state.exchange.rows() > 0) {
      end_exchange(state, entries);
    }
  }
}

std::int64_t EntryMaker::settled_rows() const {
  for (const RankState& state : states_) {
    if (state.exchange.rows() > 0) {
      return state.exchange_entry.first_row;
    }
  }
  return rows_;
}

// In a gap a rank may have waited for anyone.
void EntryMaker::note_gap() {
  ++gaps_;
  for (RankState& state : states_) {
    ++state.breaks;
    state.met = kNobody;
    for (SeatState& seat : state.seats) {
      seat.follows_gap = true;
    }
  }
}

void EntryMaker::begin_launch(const Row& row, Place place, RankState& state) const {
  Entry& launch = state.launch;
  launch.replay = row.replay.value_or(0);
  launch.seat = place.seat;
  launch.fused = row.launch_ops.value_or(1) > 1;
  launch.first_use = (row.flags & flag::kFirstUse) != 0 || (row.seq == 0 && !row.replay);
  launch.polled = row.timing == Timing::poll;
  ++state.launches;
  state.met_before = std::exchange(state.met, kNobody);
  state.breaks += launch.first_use ? 1 : 0;
  if (place.seat != kNobody) {
    SeatState& seat = state_of(place.seat, state);
    launch.slot = seat.next_slot;
    seat.next_slot = seat.next_slot + 1 == seat.slots ? 0 : seat.next_slot + 1;
  }
  time_launch(row, state);
}

void EntryMaker::time_launch(const Row& row, RankState& state) const {
  Entry& launch = state.launch;
  const int host = study_.layout.ranks[state.rank].host;
  const std::int64_t called = call_time_of(row);
  const std::int64_t returned = or_unknown(row.launch_return_ns);
  const GpuSpan span = gpu_span_of(row);
  launch.called = called == kUnknown ? 0 : study_.clocks.since_start(host, called);
  launch.has_host_times = called != kUnknown && returned != kUnknown && row.host_start_ns;
  state.in_calls += launch.has_host_times ? static_cast<double>(returned - called) : 0;
  launch.timed = span.known;
  launch.has_duration = span.known && span.has_duration;
  if (!span.known) {
    state.breaks += row.comm != nullptr && row.comm->size == 1 ? 0 : 1;
    return;
  }
  launch.start = study_.clocks.since_start(host, span.start);
  launch.arrival = launch.start + static_cast<double>(span.arrival - span.start);
  launch.end = launch.start + static_cast<double>(span.end - span.start);
  launch.uncertainty = static_cast<float>(span.uncertainty);
  launch.queued = returned == kUnknown ? 0 : static_cast<float>(span.arrival - returned);

  // An anchor's error moves all of a rank's times alike, whereas each poll has its own.
  const double doubt = launch.polled ? launch.uncertainty : 0;
  state.doubt += doubt;
  state.own = state.clock.advance(launch.arrival, launch.end, kEventResolution + (2 * doubt));
}

void EntryMaker::add_entry(const Row& row, Place place, RankState& state,
                           std::vector<Entry>& entries) {
  const Group& group = study_.layout.group_of(place.seat);
  if (!row.seq || row.kind == Kind::rma || group.seats.size() < 2) {
    return;
  }
  Entry& entry = entries.emplace_back(state.launch);
  entry.seq = *row.seq;
  entry.first_row = rows_ - 1;
  entry.seat = place.seat;
  entry.arguments.assign(row);
  entry.bytes = static_cast<float>(std::max<std::int64_t>(or_unknown(row.bytes), 0));
  entry.first_use = entry.first_use || (row.flags & flag::kFirstUse) != 0;
  if (entry.timed) {
    entry.tally = tally_of(row, study_.layout.seats[place.seat].group, state);
  }
  if (entry.fused && entry.timed && entry.end > entry.start) {
    const auto share = static_cast<double>(std::max<std::int64_t>(gpu_share_of(row), 0));
    entry.share = static_cast<float>(share / (entry.end - entry.start));
  }
  if (row.kind == Kind::coll) {
    make_meeting(entry, state);
    return;
  }

  entry.kind = EntryKind::transfer;
  if (Exchange::may_hold(row)) {
    if (state.exchange.rows() == 0) {
      state.exchange_entry = entry;
    }
    state.exchange.add(row);
  }
  entry.peer_seat = study_.layout.seat_in(group, row.peer.value_or(kNobody));
  const bool has_direction = row.op == Op::send || row.op == Op::recv;
  if (!has_direction || entry.peer_seat == kNobody || entry.peer_seat == entry.seat) {
    entries.pop_back();
  }
}

OperationTally* EntryMaker::tally_of(const Row& row, int group, RankState& state) const {
  const std::int64_t bytes = or_unknown(row.bytes);
  OperationTally* tally = state.tallies.find(group, row.op, bytes);
  if (tally == nullptr) [[unlikely]] {
    tally = study_.scan.operations.find(group, row);
    state.tallies.remember(group, row.op, bytes, tally);
  }
  return tally;
}

EntryMaker::SeatState& EntryMaker::state_of(int seat, RankState& state) {
  // The seats of a process with one rank are numbered in a row.
  const auto guess = static_cast<std::size_t>(seat - state.seats.front().seat);
  if (guess < state.seats.size() && state.seats[guess].seat == seat) [[likely]] {
    return state.seats[guess];
  }
  return *std::ranges::lower_bound(state.seats, seat, {}, &SeatState::seat);
}

void EntryMaker::make_meeting(Entry& entry, RankState& state) {
  SeatState& seat = state_of(entry.seat, state);
  if (seat.launch == state.launches) {
    return;
  }
  entry.is_meeting = true;
  entry.follows_meeting = state.met_before == entry.seat;
  entry.follows_gap = std::exchange(seat.follows_gap, false);
  entry.own_is_known = entry.timed && seat.breaks == state.breaks;
  entry.own = state.own - seat.own;
  entry.doubt = static_cast<float>(state.doubt - seat.doubt);
  entry.in_calls = static_cast<float>(state.in_calls - seat.in_calls);
  state.met = entry.needs_everyone() ? entry.seat : kNobody;

  seat.launch = state.launches;
  seat.breaks = entry.timed ? state.breaks : -1;
  seat.own = state.own;
  seat.doubt = state.doubt;
  seat.in_calls = state.in_calls;
}

void EntryMaker::end_exchange(RankState& state, std::vector<Entry>& entries) {
  if (const std::optional<std::int64_t> seq = state.exchange.shared_seq()) {
    Entry& entry = state.exchange_entry;
    entry.kind = EntryKind::all_to_all;
    entry.seq = *seq;
    entry.rows = state.exchange.rows();
    entry.tally = nullptr;
    entry.arguments = {.op = Op::all_to_all};
    entry.share = 1;
    make_meeting(entry, state);
    entries.push_back(entry);
  }
  state.exchange.clear();
}

}  // namespace nccltap::analysis
