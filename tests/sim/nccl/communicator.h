// One rank of a communicator, and the handle by which the job names it.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/context.h"
#include "nccl/meeting.h"
#include "nccl/task.h"

namespace gpusim::nccl {

class Profiler;

struct Communicator {
  std::uint64_t id = 0;
  int rank = 0;
  int size = 0;
  int global_rank = 0;
  ContextPtr context;
  std::string name;
  bool blocking = true;
  const char* made_by = "";
  std::optional<std::uint64_t> parent;

  bool initialized = false;
  bool finalized = false;
  bool revoked = false;
  bool ending = false;
  // Kernels of this process's other ranks, which left the waiting to this one.
  std::vector<MarkPtr> inherited_kernels;
  Result async_state = Result::success;
  // From this moment its kernels give up, and so do calls that wait on its behalf. A child that
  // shares its parent's resources shares this too.
  std::shared_ptr<Time> interrupted_at = std::make_shared<Time>(kNever);
  bool split_share = false;
  bool shrink_share = false;

  bool has_phantom_peers = false;
  std::unique_ptr<Meeting> meeting;
  std::vector<int> global_ranks;
  MarkPtr last_kernel;
  // RCCL's.
  void* own_stream = nullptr;
  void* own_event = nullptr;
  std::shared_ptr<Profiler> profiler;

  std::uint64_t collective_rounds = 0;
  std::map<std::pair<Function, int>, std::uint64_t> rounds_with_peer;
  std::set<std::pair<Function, int>> connected;

  std::uint64_t splits = 0;
  std::uint64_t grows = 0;
  std::uint64_t barriers = 0;
  std::map<std::uint64_t, std::uint64_t> shrinks;  // By the set of ranks left out.
  std::map<RedOp, Scalar> scalars;
  std::map<const void*, std::size_t> symmetric_windows;

  Device& device() const { return *context->device; }
  bool interrupted() const { return *interrupted_at != kNever; }
  bool in_symmetric_window(const void* address) const;
  void interrupt();
  void log_event(const char* event) const;
};

using CommPtr = std::shared_ptr<Communicator>;

Handle* open_handle(CommPtr comm);
// The next communicator gets the same address, as it may from a real heap.
void close_handle(Handle* handle);
CommPtr find_communicator(Handle* handle);
// Another of its ranks in this process that the job has not begun to end, or null.
CommPtr find_live_sibling(const Communicator& comm);

// Asks through the public ncclCommGetAsyncError, as NCCL does.
Result ask_async_state(Handle* handle);
// Rejects the call while a non-blocking communicator is busy, or after it has failed.
void ensure_ready(Handle* handle, const Communicator& comm);

}  // namespace gpusim::nccl
