#include "analysis/match/entry_maker.h"

#include <algorithm>
#include <cstddef>

namespace nccltap::analysis {
namespace {

// Where a long pattern repeats only a few times, one launch in this many.
constexpr std::int64_t kWarmUpAtMost = 6;
constexpr std::int64_t kLaunchesOfShortStep = 64;

}  // namespace

EntryMaker::EntryMaker(ScannedJob& job, int source)
    : job_(job), source_(source), gap_finder_(job.layout, job.scan, source) {
  for (const int rank : job.layout.ranks_of(source)) {
    RankState& state = states_.emplace_back();
    state.rank = rank;
    state.host = job.layout.ranks[rank].host;
    state.scanned = &job.scan.ranks[rank];
    state.early_launches = std::max(kLaunchesOfShortStep, state.scanned->launches / kWarmUpAtMost);
  }
}

RowContext EntryMaker::add(const Row& row, std::vector<Entry>& entries) {
  ++rows_;
  if (exchange_.rows() > 0 && !exchange_.continues_with(row)) {
    end_exchange(entries);
  }
  if (gap_finder_.precedes(row.id, call_time_of(row))) {
    ++gaps_;
  }
  RowContext context{.owner = job_.layout.owner_of(source_, row),
                     .kind = row.kind,
                     .has_peers = row.comm != nullptr && row.comm->size != 1,
                     .gaps = gaps_};
  context.step = row.step;
  RankState& state = state_of(context.owner.rank);
  if (!was_launched(row)) {
    return context;
  }
  if (state.edges.begins_launch(row)) {
    begin_launch(row, context, state);
  } else if (state.scanned->marked_steps == 0) {
    context.step = state.steps.step();
  }
  context.is_warm_up = state.launch.traits.warming_up;
  if (context.owner.endpoint != kNobody) {
    add_entry(row, context.owner, state, entries);
  }
  return context;
}

void EntryMaker::finish(std::vector<Entry>& entries) {
  if (exchange_.rows() > 0) {
    end_exchange(entries);
  }
}

std::int64_t EntryMaker::settled_rows() const {
  return exchange_.rows() > 0 ? exchange_entry_.first_row : rows_;
}

void EntryMaker::begin_launch(const Row& row, RowContext& context, RankState& state) const {
  const int endpoint = context.owner.endpoint;
  Entry& launch = state.launch;
  launch.replay = static_cast<int>(row.replay.value_or(0));
  launch.endpoint = endpoint;
  launch.traits.fused = row.launch_ops.value_or(1) > 1;
  launch.traits.first_use = (row.flags & flag::kFirstUse) != 0 || (row.seq == 0 && !row.replay);
  launch.traits.polled = row.timing == Timing::poll;
  launch.traits.in_replay = row.is_in_replay();
  launch.traits.warming_up = false;
  launch.launch = state.launches++;
  state.synced.clear();
  time_launch(launch, row, state);
  if (launch.traits.timed && !row.replay) {
    queue_on_communicator(launch, state);
  }
  place_in_step(row, context, state);
}

void EntryMaker::time_launch(Entry& launch, const Row& row, RankState& state) const {
  const std::int64_t called = call_time_of(row);
  const std::int64_t returned = or_unknown(row.launch_return_ns);
  const GpuSpan span = gpu_span_of(row);
  const Clocks& clocks = job_.clocks;
  launch.called = called == kUnknown ? 0 : clocks.since_start(state.host, called, state.at_calls);
  launch.traits.has_host_times = called != kUnknown && returned != kUnknown && row.host_start_ns;
  launch.traits.timed = span.known;
  launch.traits.has_duration = span.known && span.has_duration;
  if (!span.known) {
    return;
  }
  launch.start = job_.clocks.since_start(state.host, span.start, state.at_starts);
  launch.arrival = launch.start + static_cast<double>(span.arrival - span.start);
  launch.end = launch.start + static_cast<double>(span.end - span.start);
  launch.uncertainty = static_cast<float>(span.uncertainty);
}

// NCCL runs a communicator's launches in turn, whatever their streams, and after the start event.
void EntryMaker::queue_on_communicator(Entry& launch, RankState& state) {
  double until = launch.end;
  const double now = launch.called > 0 ? launch.called : launch.start;
  std::erase_if(state.busy, [&](const std::pair<int, double>& busy) {
    const auto [endpoint, end] = busy;
    if (endpoint == launch.endpoint) {
      launch.arrival = end < launch.end ? std::max(launch.arrival, end) : launch.arrival;
      until = std::max(until, end);
    }
    return endpoint == launch.endpoint || end < now;
  });
  state.busy.emplace_back(launch.endpoint, until);
}

// The context comes with the step that the row names.
void EntryMaker::place_in_step(const Row& row, RowContext& context, RankState& state) {
  Entry& launch = state.launch;
  const RankScan& rank = *state.scanned;
  const bool is_marked = rank.marked_steps > 0;
  context.launch = &launch;
  if (!is_marked && rank.pattern) {
    const Signature signature = Signature::of(launch.endpoint, row);
    state.steps.advance(*rank.pattern, signature, row.id, context.gaps);
    context.completes_step = state.steps.completes_step(*rank.pattern, signature);
    context.step = state.steps.step();
  }
  if (state.launches <= state.early_launches) {
    // A profile's first step is seldom the job's, which is numbered 0 or 1.
    launch.traits.warming_up = is_marked
                                   ? rank.least_step <= 1 && context.step <= rank.least_step
                                   : rank.pattern && context.step <= rank.pattern->unsettled_steps;
  }
}

void EntryMaker::add_entry(const Row& row, RowOwner owner, RankState& state,
                           std::vector<Entry>& entries) {
  const ProcessGroup& group = job_.layout.group_of(owner.endpoint);
  if (!row.seq || row.kind == Kind::rma || group.endpoints.size() < 2) {
    return;
  }
  Entry& entry = entries.emplace_back(state.launch);
  entry.seq = *row.seq;
  entry.first_row = rows_ - 1;
  entry.endpoint = owner.endpoint;
  entry.arguments = PackedArguments(row);
  entry.bytes = static_cast<float>(std::max<std::int64_t>(or_unknown(row.bytes), 0));
  entry.traits.first_use = entry.traits.first_use || (row.flags & flag::kFirstUse) != 0;
  if (entry.traits.timed) {
    entry.tally = tally_of(row, job_.layout.endpoints[owner.endpoint].group, state);
  }
  if (entry.traits.fused && entry.traits.timed && entry.end > entry.start) {
    const auto share = static_cast<double>(std::max<std::int64_t>(gpu_share_of(row), 0));
    entry.share = static_cast<float>(share / (entry.end - entry.start));
  }
  if (row.kind == Kind::coll) {
    make_sync_point(entry, state);
    return;
  }

  entry.kind = EntryKind::transfer;
  if (Exchange::may_hold(row)) {
    if (exchange_.rows() == 0) {
      exchange_entry_ = entry;
    }
    exchange_.add(row);
  }
  entry.peer_endpoint = job_.layout.endpoint_in(group, row.peer.value_or(kNobody));
  const bool has_direction = row.op == Op::send || row.op == Op::recv;
  if (!has_direction || entry.peer_endpoint == kNobody || entry.peer_endpoint == entry.endpoint) {
    entries.pop_back();
  }
}

OperationTally* EntryMaker::tally_of(const Row& row, int group, RankState& state) const {
  const std::int64_t bytes = tallied_size_of(row);
  OperationTally* tally = state.tallies.find(group, row.op, bytes);
  if (tally == nullptr) {
    tally = job_.scan.operations.find(group, row);
    state.tallies.remember(group, row.op, bytes, tally);
  }
  return tally;
}

EntryMaker::RankState& EntryMaker::state_of(int rank) {
  return states_.size() == 1 ? states_.front()
                             : *std::ranges::find(states_, rank, &RankState::rank);
}

void EntryMaker::make_sync_point(Entry& entry, RankState& state) {
  if (std::ranges::count(state.synced, entry.endpoint) == 0) {
    state.synced.push_back(entry.endpoint);
    entry.traits.is_sync_point = true;
  }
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
    make_sync_point(entry, state_of(job_.layout.endpoints[entry.endpoint].rank));
    entries.push_back(entry);
  }
  exchange_.clear();
}

}  // namespace nccltap::analysis
