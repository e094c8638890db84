#include "analysis/entry_maker.h"

#include <algorithm>
#include <cstddef>
#include <utility>

namespace nccltap::analysis {
namespace {

constexpr int kMostSlots = 512;
// Where a long pattern repeats only a few times, one launch in this many.
constexpr std::int64_t kWarmUpAtMost = 6;
constexpr std::int64_t kLaunchesOfShortStep = 64;
// Two events on one stream can read this much out of order.
constexpr double kEventResolution = 2e3;
// So can two launches with different anchors. Allowing more would take real overlap for waiting.
constexpr float kMostStepOfAnchor = 25e3;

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
    : study_(study), source_(source), gap_finder_(study.layout, study.scan, source) {
  constexpr std::size_t kUsualShapes = 8;
  shapes_.reserve(kUsualShapes);
  for (const int rank : study.layout.ranks_of(source)) {
    RankState& state = states_.emplace_back();
    state.rank = rank;
    state.host = study.layout.ranks[rank].host;
    state.scanned = &study.scan.ranks[rank];
    state.early_launches = std::max(kLaunchesOfShortStep, state.scanned->launches / kWarmUpAtMost);
    state.seats.reserve(study.layout.ranks[rank].seats.size());
    for (const int seat : study.layout.ranks[rank].seats) {
      state.seats.push_back({.seat = seat, .slots = slots_of(study, seat)});
    }
  }
}

[[gnu::flatten, gnu::noinline]] RowContext EntryMaker::add(const Row& row,
                                                           std::vector<Entry>& entries) {
  ++rows_;
  if (exchange_.rows() > 0 && !exchange_.continues_with(row)) {
    end_exchange(entries);
  }
  if (gap_finder_.precedes(row.id, call_time_of(row))) [[unlikely]] {
    note_gap();
  }
  RowContext context{.place = study_.layout.place_of(source_, row),
                     .kind = row.kind,
                     .is_alone = row.comm != nullptr && row.comm->size == 1,
                     .gaps = gaps_};
  copy_in_parts(context.step, row.step);
  RankState& state = state_of(context.place.rank);
  if (!was_launched(row)) {
    // Making a communicator blocks the host on its peers, and a graph hides what it replays.
    ++state.breaks;
    return context;
  }
  if (state.edges.begins_launch(row)) {
    begin_launch(row, context, state);
  } else if (state.scanned->marked_steps == 0) {
    copy_in_parts(context.step, state.steps.step());
  }
  if (context.place.seat != kNobody) {
    add_entry(row, context.place, state, entries);
  }
  return context;
}

void EntryMaker::learn_shape(const Repeat& repeat, const Row& row, std::span<const Entry> entries) {
  const bool made_entry = !entries.empty() && entries.back().first_row == rows_ - 1;
  if (!made_entry) {
    return;
  }
  const Place place = study_.layout.place_of(source_, row);
  RankState& state = state_of(place.rank);
  shapes_.resize(std::max<std::size_t>(shapes_.size(), repeat.shape + 1));
  Shape& shape = shapes_[repeat.shape];
  shape = {.state = &state,
           .seat = &state_of(place.seat, state),
           .signature = Signature::of(place.seat, row),
           .entry = entries.back()};
  shape.entry.traits.first_use = (row.flags & flag::kFirstUse) != 0;
  shape.entry.traits.warming_up = false;
}

[[gnu::flatten]] void EntryMaker::add(std::span<const Repeat> repeats, std::vector<Entry>& entries,
                                      std::vector<RowContext>& contexts) {
  finish(entries);
  // The contexts point to the entries.
  if (entries.capacity() < entries.size() + repeats.size()) {
    entries.reserve(2 * (entries.size() + repeats.size()));
  }
  contexts.clear();
  const std::span<const Shape> shapes = shapes_;
  for (const Repeat& repeat : repeats) {
    if (repeat.shape >= shapes.size() || shapes[repeat.shape].state == nullptr) [[unlikely]] {
      return;
    }
    const Shape& shape = shapes[repeat.shape];
    add(repeat, shape, entries.emplace_back(shape.entry), contexts.emplace_back());
  }
}

void EntryMaker::add(const Repeat& repeat, const Shape& shape, Entry& entry, RowContext& context) {
  if (gap_finder_.precedes(repeat.id, repeat.host_start_ns)) [[unlikely]] {
    note_gap();
  }
  RankState& state = *shape.state;
  const bool is_collective = shape.entry.kind == EntryKind::collective;
  context.place = {.rank = state.rank, .seat = shape.entry.seat};
  context.kind = is_collective ? Kind::coll : Kind::p2p;
  context.gaps = gaps_;
  if (repeat.step != 0) {
    context.step = repeat.step - 1;
  }
  entry.seq = repeat.seq;
  entry.first_row = rows_++;
  if (repeat.seq == 0) [[unlikely]] {
    entry.traits.first_use = true;
  }
  state.edges.pass_repeat();
  count_launch(entry, shape.seat, state);
  const GpuSpan span = gpu_span_of(repeat);
  entry.called = study_.clocks.since_start(state.host, repeat.host_start_ns, state.at_calls);
  entry.queued = static_cast<float>(span.arrival - repeat.launch_return_ns());
  state.in_calls += static_cast<double>(repeat.host_dur_ns);
  place_on_gpu(entry, span, state);
  place_in_step(entry, shape.signature, context, state);
  if (is_collective) {
    make_meeting(entry, *shape.seat, state);
  }
}

void EntryMaker::finish(std::vector<Entry>& entries) {
  if (exchange_.rows() > 0) {
    end_exchange(entries);
  }
}

std::int64_t EntryMaker::settled_rows() const {
  return exchange_.rows() > 0 ? exchange_entry_.first_row : rows_;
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

void EntryMaker::begin_launch(const Row& row, RowContext& context, RankState& state) const {
  const int seat = context.place.seat;
  Entry& launch = state.launch;
  launch.replay = static_cast<int>(row.replay.value_or(0));
  launch.seat = seat;
  launch.traits.fused = row.launch_ops.value_or(1) > 1;
  launch.traits.first_use = (row.flags & flag::kFirstUse) != 0 || (row.seq == 0 && !row.replay);
  launch.traits.polled = row.timing == Timing::poll;
  launch.traits.warming_up = false;
  count_launch(launch, seat == kNobody ? nullptr : &state_of(seat, state), state);
  time_launch(launch, row, context.is_alone, state);
  place_in_step(launch, Signature::of(seat, row), context, state);
}

void EntryMaker::count_launch(Entry& launch, SeatState* seat, RankState& state) {
  ++state.launches;
  state.met_before = std::exchange(state.met, kNobody);
  state.breaks += launch.traits.first_use ? 1 : 0;
  if (seat != nullptr) {
    launch.slot = static_cast<std::int16_t>(seat->next_slot);
    seat->next_slot = seat->next_slot + 1 == seat->slots ? 0 : seat->next_slot + 1;
  }
}

void EntryMaker::time_launch(Entry& launch, const Row& row, bool is_alone, RankState& state) const {
  const std::int64_t called = call_time_of(row);
  const std::int64_t returned = or_unknown(row.launch_return_ns);
  const GpuSpan span = gpu_span_of(row);
  const Clocks& clocks = study_.clocks;
  launch.called = called == kUnknown ? 0 : clocks.since_start(state.host, called, state.at_calls);
  launch.traits.has_host_times = called != kUnknown && returned != kUnknown && row.host_start_ns;
  state.in_calls += launch.traits.has_host_times ? static_cast<double>(returned - called) : 0;
  launch.traits.timed = span.known;
  launch.traits.has_duration = span.known && span.has_duration;
  if (!span.known) {
    state.breaks += is_alone ? 0 : 1;
    return;
  }
  launch.queued = returned == kUnknown ? 0 : static_cast<float>(span.arrival - returned);
  place_on_gpu(launch, span, state);
}

void EntryMaker::place_on_gpu(Entry& launch, const GpuSpan& span, RankState& state) const {
  launch.start = study_.clocks.since_start(state.host, span.start, state.at_starts);
  launch.arrival = launch.start + static_cast<double>(span.arrival - span.start);
  launch.end = launch.start + static_cast<double>(span.end - span.start);
  launch.uncertainty = static_cast<float>(span.uncertainty);

  // An anchor's error moves all of a rank's times alike, whereas each poll has its own.
  float disorder = std::min(launch.uncertainty, kMostStepOfAnchor);
  if (launch.traits.polled) {
    state.doubt += launch.uncertainty;
    disorder = launch.uncertainty;
  }
  const double tolerance = kEventResolution + (2 * disorder);
  state.own = state.clock.advance(launch.arrival, launch.end, tolerance);
}

// The context comes with the step that the row names.
void EntryMaker::place_in_step(Entry& launch, Signature signature, RowContext& context,
                               RankState& state) {
  const RankScan& rank = *state.scanned;
  const bool is_marked = rank.marked_steps > 0;
  context.launch = &launch;
  if (!is_marked && rank.pattern) {
    state.steps.advance(*rank.pattern, signature);
    context.completes_step = state.steps.completes_step(*rank.pattern, signature);
    copy_in_parts(context.step, state.steps.step());
  }
  state.step = context.step.value_or(-1);
  if (state.launches <= state.early_launches) {
    // A profile's first step is seldom the job's, which is numbered 0 or 1.
    launch.traits.warming_up = is_marked
                                   ? rank.least_step <= 1 && context.step <= rank.least_step
                                   : rank.pattern && state.step <= rank.pattern->unsettled_steps;
  }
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
  entry.arguments = PackedArguments(row);
  entry.bytes = static_cast<float>(std::max<std::int64_t>(or_unknown(row.bytes), 0));
  entry.traits.first_use = entry.traits.first_use || (row.flags & flag::kFirstUse) != 0;
  if (entry.traits.timed) {
    entry.tally = tally_of(row, study_.layout.seats[place.seat].group, state);
  }
  if (entry.traits.fused && entry.traits.timed && entry.end > entry.start) {
    const auto share = static_cast<double>(std::max<std::int64_t>(gpu_share_of(row), 0));
    entry.share = static_cast<float>(share / (entry.end - entry.start));
  }
  if (row.kind == Kind::coll) {
    make_meeting(entry, state_of(place.seat, state), state);
    return;
  }

  entry.kind = EntryKind::transfer;
  if (Exchange::may_hold(row)) {
    if (exchange_.rows() == 0) {
      exchange_entry_ = entry;
    }
    exchange_.add(row);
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

EntryMaker::RankState& EntryMaker::state_of(int rank) {
  return states_.size() == 1 ? states_.front()
                             : *std::ranges::find(states_, rank, &RankState::rank);
}

EntryMaker::SeatState& EntryMaker::state_of(int seat, RankState& state) {
  // The seats of a process with one rank are numbered in a row.
  const auto guess = static_cast<std::size_t>(seat - state.seats.front().seat);
  if (guess < state.seats.size() && state.seats[guess].seat == seat) [[likely]] {
    return state.seats[guess];
  }
  return *std::ranges::lower_bound(state.seats, seat, {}, &SeatState::seat);
}

void EntryMaker::make_meeting(Entry& entry, SeatState& seat, RankState& state) {
  if (seat.launch == state.launches) {
    return;
  }
  Traits traits = entry.traits;
  traits.is_meeting = true;
  traits.follows_meeting = state.met_before == entry.seat;
  traits.follows_gap = std::exchange(seat.follows_gap, false);
  traits.opens_step = state.step >= 0 && std::exchange(seat.step, state.step) != state.step;
  traits.own_is_known = traits.timed && seat.breaks == state.breaks;
  entry.traits = traits;
  entry.own = state.own - seat.own;
  entry.doubt = static_cast<float>(state.doubt - seat.doubt);
  entry.in_calls = static_cast<float>(state.in_calls - seat.in_calls);
  state.met = entry.needs_everyone() ? entry.seat : kNobody;

  seat.launch = state.launches;
  seat.breaks = traits.timed ? state.breaks : -1;
  seat.own = state.own;
  seat.doubt = state.doubt;
  seat.in_calls = state.in_calls;
}

void EntryMaker::end_exchange(std::vector<Entry>& entries) {
  if (const std::optional<std::int64_t> seq = exchange_.shared_seq()) {
    Entry& entry = exchange_entry_;
    entry.kind = EntryKind::all_to_all;
    entry.seq = *seq;
    entry.rows = exchange_.rows();
    entry.tally = nullptr;
    entry.arguments = PackedArguments(Op::all_to_all);
    entry.share = 1;
    RankState& state = state_of(study_.layout.seats[entry.seat].rank);
    make_meeting(entry, state_of(entry.seat, state), state);
    entries.push_back(entry);
  }
  exchange_.clear();
}

}  // namespace nccltap::analysis
