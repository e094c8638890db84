#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "collectors/calls/data_call.h"
#include "collectors/calls/groups.h"
#include "collectors/calls/row_ids.h"
#include "collectors/calls/setup_calls.h"
#include "collectors/gpu/brackets.h"
#include "collectors/graphs/graphs.h"
#include "collectors/graphs/replays.h"
#include "collectors/python/call_frames.h"
#include "collectors/writer/mailboxes.h"

namespace nccltap {

class CallStacks;
class Plugin;

// A call that moves data, from before NCCL gets it until it returns.
struct CallInFlight {
  // The copy of NCCL that owns the communicator.
  const nccl::Library* library = nullptr;
  // Null if the queue had no room for it.
  CallEntry* entry = nullptr;
  // Null if it joins a group.
  Bracket* bracket = nullptr;
  SeqClaim claim;
  bool is_picked = false;
  bool is_captured = false;
};

// One of the job's threads. Each wrapper calls a `begin`, then NCCL, then the matching `end`.
// In steady state nothing here locks, allocates or enters the kernel.
class alignas(kCacheLine) Caller {
 public:
  struct Parts {
    const HostClock& clock;
    CommTable& comms;
    Gpus& gpus;
    Graphs& graphs;
    // This thread's own.
    Mailbox& mailbox;
    // These three may be null.
    Plugin* plugin;
    CallStacks* stacks;
    // This thread's own.
    python::CallFrames* python;
    const CallRanges& ranges;
    const ProgramMarks& marks;
    FactQueue& fact_queue;
    ErrorTexts& error_texts;
    CommBinder& binder;
    SetupCalls& setups;
  };

  Caller(const Parts& parts, RowCounter& row_counter, bool measures_cost);

  void enter_thread();
  void leave_thread() noexcept;

  // These two are in data_path.h.
  inline CallInFlight begin_data(const nccl::Library& library, const DataCall& call);
  inline void end_data(const CallInFlight& flight, nccl::Result result);

  void begin_setup(const nccl::Library& library, const SetupCall& call) noexcept;
  void end_setup(nccl::Result result) noexcept;

  void group_started(const nccl::Library& library) noexcept {
    CallGroup& group = groups_[library.index];
    group.library = &library;
    ++group.depth;
  }
  // Null unless this copy of NCCL has no group open, and another has.
  [[nodiscard]] const nccl::Library* other_open_group(const nccl::Library& library) const noexcept;
  // `op` is group_end or group_simulate_end.
  void begin_group_end(const nccl::Library& library, Op op) noexcept;
  void end_group_end(Op op, nccl::Result result) noexcept;

  void take_async_state(const nccl::Library& library, nccl::Comm handle,
                        nccl::Result state) noexcept;
  // For a call that has a row only because it failed.
  void record_failure(const nccl::Library& library, Op op, nccl::Comm handle,
                      nccl::Result result) noexcept;
  void link_growth(const nccl::Library& library, nccl::Comm parent,
                   const nccl::UniqueId& id) noexcept;

  void begin_replay(const Captures& captures, gpu::Stream stream) noexcept {
    if (parts_.python != nullptr) {
      parts_.python->note_replay();
    }
    replays_.begin(captures, stream, thread_);
  }
  void end_replay(const Captures& captures, bool was_launched) noexcept {
    replays_.end(captures, was_launched);
  }
  void note_host_wait(bool is_waiting) const noexcept {
    if (parts_.python != nullptr) {
      parts_.python->note_wait(is_waiting);
    }
  }
  [[nodiscard]] WaitMarks& waits() { return brackets_.waits(); }

  // Null if it is not known.
  [[nodiscard]] const CommState* find_comm(nccl::Comm handle) const {
    return parts_.comms.find(handle);
  }
  // The row of the call that is inside NCCL, if it moves data.
  [[nodiscard]] std::optional<std::int64_t> row_in_progress() const;

 private:
  [[nodiscard]] CommState* prepare_slowly(const nccl::Library& library, nccl::Comm handle,
                                          nccl::Stream stream) noexcept;
  [[nodiscard]] bool is_paused_in(CallGroup& group) const noexcept;
  [[nodiscard]] CallOrigin place_here(bool is_work) const noexcept;
  void announce(CallEntry& entry, const DataCall& call, const CommState* comm) noexcept;
  // Returns whether its stream is capturing. `entry` is null if the queue had no room.
  [[nodiscard]] bool add_to_capture(const CallEntry* entry, nccl::Stream stream,
                                    const CommState* comm) const noexcept;
  void keep_for_replays(std::int64_t id) const noexcept;
  void forget(std::int64_t id) const;
  inline void end_launched(const CallInFlight& flight);
  void end_otherwise(CallInFlight flight, nccl::Result result) noexcept;
  void end_grouped(const CallInFlight& flight);
  void end_deferred(const CallInFlight& flight);
  void end_rejected(const CallInFlight& flight, nccl::Result result);
  void launch_group(CallGroup& group, nccl::Result result, Ticks now);
  void drop_group(CallGroup& group, journal::Watch watch, nccl::Result result, Ticks now);

  Parts parts_;
  // The plugin, a profiler's ranges, or the taking of stacks.
  bool has_listeners_;
  RowIds ids_;
  std::int32_t thread_ = 0;

  // The set-up call or group end in progress. NCCL's calls to itself are not traced.
  const nccl::Library* library_ = nullptr;
  std::vector<OpenSetup> setups_;

  Brackets brackets_;
  DeferredLaunches deferred_;
  Replays replays_;
  std::array<CallGroup, nccl::Library::kMost> groups_;
};

}  // namespace nccltap
