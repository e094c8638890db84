#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "collectors/calls/comm_binder.h"
#include "collectors/calls/comm_ids.h"
#include "collectors/calls/comm_table.h"
#include "collectors/calls/error_texts.h"
#include "collectors/calls/nccl_abi.h"
#include "collectors/calls/promised_handles.h"
#include "collectors/calls/row_ids.h"
#include "collectors/program/environment_record.h"
#include "collectors/writer/entries.h"
#include "journal/records.h"
#include "model/vocabulary.h"

namespace nccltap {

// The arguments of a call that makes, changes or ends a communicator, as passed.
struct SetupCall {
  Op op = Op::other;
  // The parent, or the one to change or end.
  nccl::Comm comm = nullptr;
  nccl::Comm* made = nullptr;
  const nccl::UniqueId* id = nullptr;
  const nccl::Config* config = nullptr;
  int size = 0;
  int rank = 0;
  int color = 0;
  int key = 0;
  int flags = 0;
  const int* excluded = nullptr;
  int excluded_count = 0;
};

// One row of such a call, until it has finished.
struct OpenSetup {
  journal::Setup record;
  std::string details;
  // NCCL's last error when the call began.
  std::string earlier_error;
  const nccl::Library* library = nullptr;
  CommState* comm = nullptr;
  CommState* parent = nullptr;
  // Where NCCL is to put the new handle.
  nccl::Comm* made = nullptr;
  CommIds::Ordinal ordinal = nullptr;
  // How the job has polled it, while it is in progress.
  std::int64_t asking_since = 0;
  std::int64_t last_asked = 0;
  bool is_waited_for = false;
};

// Follows communicators from creation to end.
class SetupCalls {
 public:
  struct Parts {
    const HostClock& clock;
    FactQueue& fact_queue;
    ErrorTexts& error_texts;
    CommTable& comms;
    CommBinder& binder;
    Gpus& gpus;
  };

  explicit SetupCalls(const Parts& parts)
      : parts_(parts), environment_(parts.fact_queue), comm_ids_(parts.clock, parts.fact_queue) {}

  // Puts the call on record. One row for each communicator that it makes.
  [[nodiscard]] std::vector<OpenSetup> begin(const nccl::Library& library, const SetupCall& call,
                                             std::int32_t thread, CallOrigin place, RowIds& ids);
  // When the call returns inside a group: its handles exist, though nothing else has happened.
  void take_handles(std::vector<OpenSetup>& setups);
  // When the call, or its outermost group, returns.
  void end(std::vector<OpenSetup>& setups, nccl::Result result);

  // The state for a handle that the job is about to use, if it is a communicator that works.
  [[nodiscard]] CommState* resolve(const nccl::Library& library, nccl::Comm handle);

  [[nodiscard]] bool any_in_progress() const {
    return in_progress_count_.load(std::memory_order_relaxed) != 0;
  }
  // What ncclCommGetAsyncError said. Returns whether that ended a set-up call.
  bool take_async_state(nccl::Comm handle, nccl::Result state);

  // After ncclCommGetUniqueId.
  void link_growth(const nccl::Library& library, nccl::Comm parent, const nccl::UniqueId& id);

 private:
  void begin_creation(OpenSetup& setup, const SetupCall& call, int position, std::int64_t first_id);
  void begin_ending(OpenSetup& setup, const SetupCall& call);
  void write_open(const OpenSetup& setup, nccl::Result result);
  void note_waiting(const CommState& comm);
  void take_handle(OpenSetup& setup, nccl::Comm handle);
  void finish(OpenSetup& setup, nccl::Result result, Flags flags = 0);
  [[nodiscard]] CommState* find(nccl::Comm handle);
  template <typename Predicate>
  [[nodiscard]] std::vector<OpenSetup> take_in_progress(Predicate predicate);
  [[nodiscard]] CommState* adopt(const nccl::Library& library, nccl::Comm handle);

  Parts parts_;
  EnvironmentRecord environment_;
  CommIds comm_ids_;
  std::mutex mutex_;
  // Those that a non-blocking communicator is still working on.
  std::vector<OpenSetup> in_progress_;
  PromisedHandles promised_;
  std::atomic<std::size_t> in_progress_count_{0};
};

}  // namespace nccltap
