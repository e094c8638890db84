#pragma once

#include <cstdint>
#include <vector>

#include "collectors/calls/call_ranges.h"
#include "collectors/calls/comm_table.h"
#include "collectors/calls/setup_calls.h"
#include "collectors/gpu/brackets.h"

namespace nccltap {

// What a call has taken from its communicator, which it keeps only if NCCL launches it.
struct SeqClaim {
  CommState* comm = nullptr;
  Sequence* sequence = nullptr;
  // Its bit in CommState::ops_used, if it is the first of its kind.
  std::uint32_t first_use = 0;

  void keep() const {
    if (first_use != 0) [[unlikely]] {
      comm->ops_used.fetch_or(first_use, std::memory_order_relaxed);
    }
  }
  void give_back() const {
    if (sequence != nullptr) {
      sequence->give_back();
    }
  }
};

// The calls on one stream that NCCL launches together.
struct StreamLaunch {
  Bracket bracket{};
  std::int64_t first_id = 0;
  std::int64_t group_first_id = 0;
  std::int64_t group_last_id = 0;
  GpuContext* context = nullptr;
  nccl::Stream stream = nullptr;
  bool is_picked = false;
  bool is_captured = false;
};

// Tells the writer what became of it.
void post_launch(Mailbox& mailbox, const StreamLaunch& launch, journal::Watch watch, Ticks now,
                 nccl::Result result = nccl::kSuccess);

// Launches that a non-blocking communicator makes on a thread of its own. An end event recorded at
// once could come before the kernel, so it waits until the job itself has seen success.
class DeferredLaunches {
 public:
  DeferredLaunches(const HostClock& clock, FactQueue& fact_queue, ErrorTexts& error_texts,
                   Mailbox& mailbox, Brackets& brackets)
      : clock_(clock),
        fact_queue_(fact_queue),
        error_texts_(error_texts),
        mailbox_(mailbox),
        brackets_(brackets) {}

  [[nodiscard]] bool any() const { return !waiting_.empty(); }
  void add(const StreamLaunch& launch, std::vector<const CommState*> comms);

  // What ncclCommGetAsyncError told this thread. Returns whether that ended a launch.
  bool take_async_state(const CommState& comm, nccl::Result state);
  // The job goes on without having asked. Only a stream that it names is sure to exist still.
  void take_next_call(const CommState* comm, const nccl::Stream* stream);
  void abandon_all();

 private:
  struct Waiting {
    StreamLaunch launch;
    std::vector<const CommState*> comms;
    std::int64_t last_seen_in_progress = 0;
    bool is_waited_for = false;
  };

  template <typename Action>
  bool erase_where(Action is_over);
  void close(StreamLaunch& launch, Flags flags);
  void abandon(Waiting& waiting, bool may_be_stuck);

  const HostClock& clock_;
  FactQueue& fact_queue_;
  ErrorTexts& error_texts_;
  Mailbox& mailbox_;
  Brackets& brackets_;
  std::vector<Waiting> waiting_;
};

// One thread's open group in one copy of NCCL. Nothing reaches a stream before the outermost end.
class CallGroup {
 public:
  struct Member {
    std::int64_t id = 0;
    SeqClaim claim;
    std::uint32_t launch = 0;
  };

  // Returns the id of the first member on its stream.
  std::int64_t add(std::int64_t id, const SeqClaim& claim, nccl::Stream stream, bool is_picked,
                   bool is_captured);
  void spread_picks();
  void set_range(StreamLaunch& launch) const {
    launch.group_first_id = members.front().id;
    launch.group_last_id = members.back().id;
  }
  [[nodiscard]] std::vector<const CommState*> comms_of(std::size_t launch) const;
  void clear();

  const nccl::Library* library = nullptr;
  int depth = 0;
  bool began_paused = false;
  std::vector<Member> members;
  // Members that have no row.
  std::vector<SeqClaim> dropped;
  std::vector<StreamLaunch> launches;
  std::vector<OpenSetup> setups;
  // Kept only under a profiler.
  RangeLabel label;
};

}  // namespace nccltap
