#include "analysis/row_tallies.h"

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <string_view>

#include "analysis/arithmetic.h"
#include "analysis/call_text.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostKindsOfFailure = 8;
constexpr std::size_t kLongestErrorText = 400;

void advance(Reach& reach, const Row& row) {
  if (row.replay || (row.seq && row.seq < reach.last_seq)) {
    return;
  }
  keep_greatest(reach.last_seq, row.seq);
  set_unless_unknown(reach.last_call_ns, call_time_of(row));
  reach.op = row.op;
  reach.status = row.status;
}

}  // namespace

void note_failure(int seat, const Row& row, RankScan& rank) {
  const auto in_name = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  const std::string_view result(row.info.begin(), std::ranges::find_if_not(row.info, in_name));
  for (Failures& failures : rank.failures) {
    if (failures.first.op == row.op && failures.result == result) {
      ++failures.count;
      return;
    }
  }
  if (rank.failures.size() == kMostKindsOfFailure) {
    ++rank.failures.back().count;
    return;
  }
  std::string_view text = row.info.substr(result.size(), kLongestErrorText);
  text.remove_prefix(std::min(text.find_first_not_of(":; "), text.size()));
  Failures& failures = rank.failures.emplace_back();
  failures.first.assign(seat, row);
  failures.result = result;
  failures.text = text;
  Arguments arguments;
  arguments.assign(row);
  failures.arguments = arguments_text(arguments);
  failures.count = 1;
}

void note_setup(const Row& row, SeatScan& seat) {
  const std::optional<std::int64_t> took = plausible(row.host_dur_ns);
  if (creates_communicator(row.op)) {
    if (seat.created_by.empty()) {
      seat.created_by = row.op_name();
      seat.setup_ns = row.status == Status::ok ? took : std::nullopt;
    }
    return;
  }
  if (row.op < Op::comm_finalize || row.op > Op::comm_revoke) {
    return;
  }
  keep_least(seat.left_ns, plausible(row.host_start_ns));
  if (row.op == Op::comm_abort || row.op == Op::comm_revoke) {
    keep_least(seat.aborted_ns, plausible(row.host_start_ns));
  }
  if (took) {
    std::int64_t total = seat.teardown_ns.value_or(0);
    add_to(total, *took);
    seat.teardown_ns = total;
  }
}

void note_route(const Row& row, SeatScan& seat) {
  const std::int64_t bytes =
      was_launched(row) ? std::max<std::int64_t>(or_unknown(row.bytes), 0) : 0;
  if (row.kind != Kind::coll && row.peer) {
    PeerScan& peer = seat.peers[*row.peer];
    if (row.kind == Kind::p2p) {
      advance(row.op == Op::send ? peer.sent : peer.received, row);
    }
    add_to(peer.bytes_sent, row.op == Op::send || row.op == Op::put_signal ? bytes : 0);
    return;
  }
  if (row.kind == Kind::coll) {
    advance(seat.collectives, row);
    if (row.replay && row.seq) {
      std::int64_t& latest = seat.replays[*row.seq];
      latest = std::max(latest, *row.replay);
    }
  }
  const int size = std::max(row.comm->size.value_or(0), 0);
  const bool is_root = row.root && row.root == row.comm->rank;
  if (size > 0 && (row.op == Op::all_to_all || (row.op == Op::scatter && is_root))) {
    add_to(seat.bytes_to_each, bytes / size);
  } else if (size > 0 && row.op == Op::gather && row.root) {
    add_to(seat.peers[*row.root].bytes_sent, bytes / size);
  } else if (row.op != Op::scatter && row.op != Op::recv) {
    add_to(seat.unrouted_bytes, bytes);
  }
}

void note_times(const Row& row, const GpuSpan& span, RankScan& rank) {
  constexpr std::int64_t kUncertaintyStride = 7;
  if (const std::int64_t called = call_time_of(row); called != kUnknown) {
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
  if (rank.placed_launches++ % kUncertaintyStride == 0) {
    rank.uncertainties.add(span.uncertainty);
  }
  rank.polled_launches += row.timing == Timing::poll ? 1 : 0;
  keep_greatest(rank.last_ns, std::optional(span.end));
  keep_greatest(rank.last_gpu_end_ns, std::optional(span.end));
  if ((row.flags & flag::kFirstUse) == 0) {
    rank.longest_launch_ns = std::max(rank.longest_launch_ns, span.end - span.arrival);
  }
}

void note_step(std::int64_t step, std::optional<std::int64_t>& current, RankScan& rank) {
  ++rank.marked_calls;
  if (begins_marked_step(current, step)) {
    current = step;
    ++rank.marked_steps;
    keep_least(rank.least_step, current);
    keep_greatest(rank.greatest_step, current);
  }
}

}  // namespace nccltap::analysis
