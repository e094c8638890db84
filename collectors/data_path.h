#pragma once

#include <utility>

#include "collectors/caller.h"
#include "collectors/sampling.h"
#include "collectors/tracer.h"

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
  return kind_of(op) == Kind::coll && comm != nullptr && comm->is_ready() && comm->size == 1;
}

[[nodiscard, gnu::always_inline]] inline std::uint64_t sample_key_of(const CommState& comm,
                                                                     const DataCall& call) {
  if (kind_of(call.op) != Kind::p2p) {
    return comm.sample_key;
  }
  const int rank = comm.rank.value_or(0);
  return call.op == Op::send ? transfer_key(comm.sample_key, rank, call.peer)
                             : transfer_key(comm.sample_key, call.peer, rank);
}

[[gnu::always_inline]] inline const nccl::Library& Caller::begin_data(const nccl::Library& library,
                                                                      const DataCall& call) {
  CommState* comm = tracer_.comms.find(call.comm);
  if (comm == nullptr || !comm->is_ready() || deferred_.any()) [[unlikely]] {
    comm = prepare_slowly(library, call.comm, call.stream);
  }
  const nccl::Library& owner = comm != nullptr ? *comm->library : library;
  library_ = &owner;
  const std::int64_t seq = claim_sequence(comm, call);

  const Ticks start = tracer_.clock.ticks();
  // A dropped call takes an id too, so that the hole shows where records are missing.
  const std::int64_t id = ids_.take(start);
  entry_ = mailbox_.calls.claim();
  if (entry_ == nullptr) [[unlikely]] {
    Mailbox::count_one(mailbox_.calls_dropped);
    return owner;
  }
  CallEntry& entry = *entry_;
  entry.id = id;
  entry.start = start;
  entry.count = call.count;
  entry.seq = seq;
  entry.stream = call.stream;
  entry.comm = comm != nullptr ? comm->index : 0;
  entry.thread = thread_;
  entry.peer = call.peer;
  entry.dtype = call.dtype;
  entry.replay = 0;
  entry.op = call.op;
  entry.redop = redop_of(call.redop);
  entry.plugin = 0;
  const bool is_first = kind_of(call.op) == Kind::p2p ? seq == 0 : claim_.first_use != 0;
  entry.first_flags = is_first ? flag::kFirstUse : 0;
  if (has_listeners_) [[unlikely]] {
    // A copy, so that the arguments can otherwise stay in registers.
    announce(entry, DataCall(call));
  }
  // The call that never returns is the one that matters.
  mailbox_.calls.publish_begun();

  const unsigned shift = tracer_.sample_shift.load(std::memory_order_relaxed);
  is_picked_ = shift == 0 || seq < 0 || is_picked(sample_key_of(*comm, call), seq, shift);
  joins_group_ = groups_[owner.index].depth > 0 && !bypasses_groups(comm, call.op);
  if (!joins_group_) {
    GpuContext* context = comm != nullptr ? comm->context.load(std::memory_order_acquire) : nullptr;
    brackets_.open(bracket_, id, context, call.stream, is_picked_, start);
    if (bracket_.launch.watch == journal::Watch::captured) [[unlikely]] {
      keep_for_replays(id);
    }
  }
  return owner;
}

// Even a call that is dropped takes its number, so that the next ones still match other ranks'.
[[gnu::always_inline]] inline std::int64_t Caller::claim_sequence(CommState* comm,
                                                                  const DataCall& call) {
  const Kind kind = kind_of(call.op);
  Claim claim{.comm = comm};
  if (comm != nullptr && kind == Kind::p2p) {
    claim.sequence = comm->transfers(call.op, call.peer);
  } else if (comm != nullptr) {
    claim.sequence = kind == Kind::coll ? &comm->collectives : &comm->one_sided;
    const std::uint32_t bit = 1U << static_cast<unsigned>(call.op);
    claim.first_use = bit & ~comm->ops_used.load(std::memory_order_relaxed);
  }
  claim_ = claim;
  return claim.sequence != nullptr ? claim.sequence->take() : journal::kNone;
}

[[gnu::always_inline]] inline void Caller::end_data(nccl::Result result) {
  if (entry_ == nullptr) [[unlikely]] {
    end_dropped(result);
    return;
  }
  CallEntry& entry = *std::exchange(entry_, nullptr);
  const Ticks end = tracer_.clock.ticks();
  entry.end = end;
  entry.flags = entry.first_flags;
  if (result == nccl::kSuccess && !joins_group_) [[likely]] {
    claim_.keep();
    brackets_.close(bracket_, end);
    entry.watch = bracket_.launch.watch;
    entry.flags |= bracket_.flags;
  } else if (joins_group_ && !nccl::failed(result)) {
    end_grouped(entry);
  } else {
    end_unusually(entry, result);
  }
  mailbox_.calls.publish_done();
  if (has_listeners_ && tracer_.nvtx.are_heard()) [[unlikely]] {
    tracer_.nvtx.pop();
  }
}

}  // namespace nccltap
