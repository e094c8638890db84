#pragma once

#include <numeric>

#include "collectors/calls/caller.h"
#include "collectors/gpu/sampling.h"
#include "collectors/plugin/plugin.h"
#include "collectors/program/marks.h"

// What every call that moves data goes through. Inlined into each wrapper, where the operation is a
// constant, it takes half the time. All that is rare is in caller.cpp.
namespace nccltap {

[[nodiscard, gnu::always_inline]] inline RedOp redop_of(int passed) {
  if (passed < 0) {
    return RedOp::invalid;
  }
  return passed < static_cast<int>(RedOp::premul_sum) ? static_cast<RedOp>(passed)
                                                      : RedOp::premul_sum;
}

// NCCL does a collective on one rank as a copy, there and then, even inside a group.
[[nodiscard, gnu::always_inline]] inline bool bypasses_groups(const CommState* comm, Op op) {
  return kind_of(op) == Kind::coll && op != Op::all_to_all_v && comm != nullptr &&
         comm->is_ready() && comm->size == 1;
}

[[nodiscard, gnu::always_inline]] inline std::size_t count_of(const DataCall& call,
                                                              const CommState* comm) {
  if (call.counts == nullptr || comm == nullptr || !comm->is_ready()) {
    return call.count;
  }
  return std::accumulate(call.counts, call.counts + comm->size.value_or(0), std::size_t{0});
}

// Even a call that is dropped takes its number, so that the next ones still match other ranks'.
[[nodiscard, gnu::always_inline]] inline SeqClaim claim_on(CommState* comm, const DataCall& call) {
  const Kind kind = kind_of(call.op);
  if (comm == nullptr) [[unlikely]] {
    return {};
  }
  if (kind == Kind::p2p) {
    return {.comm = comm, .sequence = comm->transfers(call.op, call.peer)};
  }
  const std::uint32_t bit = 1U << static_cast<unsigned>(op_of_row(call.op));
  return {.comm = comm,
          .sequence = kind == Kind::coll ? &comm->collectives : &comm->one_sided,
          .first_use = bit & ~comm->ops_used.load(std::memory_order_relaxed)};
}

[[gnu::always_inline]] inline CallInFlight Caller::begin_data(const nccl::Library& library,
                                                              const DataCall& call) {
  ChunkQueue<CallEntry>& queue = parts_.mailbox.calls;
  const Ticks start = parts_.clock.ticks();
  CommState* comm = parts_.comms.find(call.comm);
  if (comm == nullptr || !comm->is_ready() || deferred_.any()) [[unlikely]] {
    comm = prepare_slowly(library, call.comm, call.stream);
  }
  CallInFlight flight{.library = comm != nullptr ? comm->library : &library,
                      .claim = claim_on(comm, call)};
  const std::int64_t seq =
      flight.claim.sequence != nullptr ? flight.claim.sequence->take() : journal::kNone;
  // A dropped call takes an id too, so that the hole shows where records are missing.
  const std::int64_t id = ids_.take(start);
  const bool has_marks = ProgramMarks::affect_calls();
  const bool is_paused = has_marks && is_paused_in(groups_[flight.library->index]);
  const bool may_be_captured = parts_.graphs.is_any_capture_open();
  // A graph captured now may be replayed after the pause, and the plugin must know every call.
  if (is_paused && !may_be_captured &&
      (parts_.plugin == nullptr || !parts_.plugin->times_kernels())) [[unlikely]] {
    return flight;
  }
  flight.entry = queue.claim();
  if (flight.entry == nullptr) [[unlikely]] {
    Mailbox::count(parts_.mailbox.calls_dropped);
    flight.is_captured = may_be_captured && add_to_capture(nullptr, call.stream, comm);
    return flight;
  }

  const bool is_first = kind_of(call.op) == Kind::p2p ? seq == 0 : flight.claim.first_use != 0;
  CallEntry& entry = *flight.entry;
  entry.id = id;
  entry.start = start;
  entry.count = count_of(call, comm);
  entry.seq = seq;
  entry.stream = call.stream;
  entry.comm = comm != nullptr ? comm->index : 0;
  entry.thread = thread_;
  entry.peer = call.peer;
  entry.dtype = call.dtype;
  entry.place = {};
  entry.replay = 0;
  entry.is_hidden = is_paused ? 1 : 0;
  entry.op = call.op;
  entry.plugin = 0;
  entry.redop = redop_of(call.redop);
  entry.first_flags = is_first ? flag::kFirstUse : 0;
  if (has_listeners_ || has_marks) [[unlikely]] {
    // A copy, so that the arguments can otherwise stay in registers.
    announce(entry, DataCall(call), comm);
  }
  if (may_be_captured) [[unlikely]] {
    flight.is_captured = add_to_capture(&entry, call.stream, comm);
  }
  // The call that never returns is the one that matters.
  queue.publish_begun();

  const unsigned shift = parts_.gpus.sample_shift();
  flight.is_picked = shift == 0 || seq < 0 || is_picked(seq, shift);
  if (groups_[flight.library->index].depth == 0 || bypasses_groups(comm, call.op)) [[likely]] {
    GpuContext* context = comm != nullptr ? comm->context.load(std::memory_order_acquire) : nullptr;
    flight.bracket = &brackets_.next_bracket();
    brackets_.open(*flight.bracket, id, context, call.stream, flight.is_picked, start);
    if (flight.is_captured || flight.bracket->watch == journal::Watch::captured) [[unlikely]] {
      flight.bracket->watch = journal::Watch::captured;
      keep_for_replays(id);
    }
  }
  return flight;
}

[[gnu::always_inline]] inline void Caller::end_data(const CallInFlight& flight,
                                                    nccl::Result result) {
  if (flight.bracket == nullptr || result != nccl::kSuccess || has_listeners_ ||
      flight.claim.first_use != 0) [[unlikely]] {
    end_otherwise(flight, result);
  } else {
    end_launched(flight);
    parts_.mailbox.calls.publish_done();
  }
}

[[gnu::always_inline]] inline void Caller::end_launched(const CallInFlight& flight) {
  const Ticks end = parts_.clock.ticks();
  flight.entry->end = end;
  brackets_.close_next(*flight.bracket, end, *flight.entry);
}

}  // namespace nccltap
