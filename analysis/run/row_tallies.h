#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "analysis/numbers/arithmetic.h"
#include "analysis/numbers/histogram.h"
#include "analysis/run/row_times.h"
#include "analysis/run/scan.h"
#include "model/row.h"

// What a single row adds to the first pass's tallies.
namespace nccltap::analysis {

void note_failure(int endpoint, const Row& row, RankScan& rank);
void note_setup(const Row& row, EndpointScan& endpoint);
void note_unwatched_replay(int index, const Row& row, EndpointScan& endpoint);
// For a number that does not follow the last.
void count_holes(std::int64_t seq, Reach& reach);

inline void advance(Reach& reach, const Row& row, std::int64_t called) {
  if (row.replay) {
    return;
  }
  if (row.seq && reach.last_seq &&
      static_cast<std::uint64_t>(*row.seq) - 1 != static_cast<std::uint64_t>(*reach.last_seq)) {
    count_holes(*row.seq, reach);
    if (row.seq < reach.last_seq) {
      return;
    }
  }
  keep_greatest(reach.last_seq, row.seq);
  set_unless_unknown(reach.last_call_ns, called);
  reach.op = row.op;
  reach.status = row.status;
}

// The sequence that the row is numbered in, if any.
[[nodiscard]] inline Reach* reach_of(const Row& row, EndpointScan& endpoint) {
  if (row.kind == Kind::p2p && row.peer) {
    PeerScan& peer = endpoint.peers[*row.peer];
    return row.op == Op::send ? &peer.sent : &peer.received;
  }
  return row.kind == Kind::coll ? &endpoint.collectives : nullptr;
}

// Where the bytes of such calls go. The row must have a communicator.
inline void note_bytes(const Row& row, std::int64_t bytes, EndpointScan& endpoint) {
  if (row.kind != Kind::coll && row.peer) {
    if (row.op != Op::recv) {
      const bool sends = row.op == Op::send || row.op == Op::put_signal;
      add_to(endpoint.peers[*row.peer].bytes_sent, sends ? bytes : 0);
    }
    return;
  }
  const int size = std::max(row.comm->size.value_or(0), 0);
  const bool is_root = row.root && row.root == row.comm->rank;
  if (size > 0 &&
      ((row.op == Op::all_to_all && !row.is_uneven()) || (row.op == Op::scatter && is_root))) {
    add_to(endpoint.bytes_to_each, bytes / size);
  } else if (size > 0 && row.op == Op::gather && row.root) {
    add_to(endpoint.peers[*row.root].bytes_sent, bytes / size);
  } else if (row.op != Op::scatter && row.op != Op::recv) {
    add_to(endpoint.unrouted_bytes, bytes);
  }
}

inline void note_route(const Row& row, const RowFigures& figures, EndpointScan& endpoint) {
  if (Reach* reach = reach_of(row, endpoint)) {
    advance(*reach, row, figures.called);
  }
  if (row.replay && row.seq) {
    ReplayReach& reach = endpoint.replays[captured_call(*row.seq, row.op, row.peer)];
    reach.launched = std::max(reach.launched, *row.replay);
    reach.finished = std::max(reach.finished, row.status == Status::ok ? *row.replay : 0);
  }
  note_bytes(row, figures.launched ? std::max<std::int64_t>(figures.bytes, 0) : 0, endpoint);
}

inline void note_placed_launch(const GpuSpan& span, RankScan& rank, Histogram& uncertainties) {
  constexpr std::uint64_t kUncertaintyStride = 7;
  if (static_cast<std::uint64_t>(rank.placed_launches++) % kUncertaintyStride == 0) {
    uncertainties.add(span.uncertainty);
  }
}

// For the first row of each launch.
inline void note_times(const Row& row, std::int64_t called, const GpuSpan& span, RankScan& rank,
                       Histogram& uncertainties) {
  if (called != kUnknown) {
    keep_least(rank.first_ns, std::optional(called));
    keep_greatest(rank.last_ns, std::optional(called));
  }
  // With no peer there may be nothing to launch.
  if (!span.known && row.comm != nullptr && row.comm->size == 1) {
    return;
  }
  rank.ended_launches += row.status == Status::ok ? 1 : 0;
  if (!span.known) {
    return;
  }
  note_placed_launch(span, rank, uncertainties);
  rank.polled_launches += row.timing == Timing::poll ? 1 : 0;
  keep_greatest(rank.last_ns, std::optional(span.end));
  keep_greatest(rank.last_gpu_end_ns, std::optional(span.end));
  if ((row.flags & flag::kFirstUse) == 0) {
    rank.longest_launch_ns = std::max(rank.longest_launch_ns, span.end - span.arrival);
  }
}

// For a launched row that names its step. `current` is the step that the rank is in.
void note_step(std::int64_t step, std::optional<std::int64_t>& current, RankScan& rank);

}  // namespace nccltap::analysis
