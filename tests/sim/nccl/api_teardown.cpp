// NCCL's API: the ways to end a communicator. They wait until its kernels have left the GPU.
#include <algorithm>
#include <utility>

#include "nccl/group.h"

using namespace gpusim;
using namespace gpusim::nccl;

namespace {

// After these the handle stays valid, so a non-blocking communicator can show their progress.
Result quiesce(Handle* handle, const CommPtr& comm, const char* event) {
  const auto poll = [comm, event] {
    if (!has_passed(comm->last_kernel))
      return false;
    // Those that share its resources may go on.
    if (comm->revoked)
      *std::exchange(comm->interrupted_at, std::make_shared<Time>(*comm->interrupted_at)) = kNever;
    comm->log_event(event);
    return true;
  };
  comm->finalized = true;
  const Result result = in_group([&] { add_job({comm, poll}); });
  return result == Result::success && !comm->blocking ? ask_async_state(handle) : result;
}

Result reclaim(Handle* handle, const CommPtr& comm, const char* event) {
  comm->ending = true;
  std::vector<MarkPtr> kernels = std::exchange(comm->inherited_kernels, {});
  kernels.push_back(comm->last_kernel);
  // Of the ranks in one process, only the last to end waits, and then for all of them.
  const CommPtr heir = comm->profiler ? nullptr : find_live_sibling(*comm);
  if (heir) {
    heir->inherited_kernels.insert(heir->inherited_kernels.end(), kernels.begin(), kernels.end());
    kernels.clear();
  }
  const auto poll = [=] {
    const auto is_done = [](const MarkPtr& kernel) { return has_passed(kernel); };
    if (comm->async_state == Result::in_progress || !std::ranges::all_of(kernels, is_done))
      return false;
    if (comm->profiler && !comm->profiler->finish())
      return false;
    comm->log_event(event);
    close_handle(handle);
    return true;
  };
  return in_group([&] { add_job({.comm = comm, .poll = poll, .always_blocks = true}); });
}

}  // namespace

extern "C" {

Result ncclCommFinalize(Handle* handle) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    if (!handle)
      return Result::success;
    const CommPtr comm = find_communicator(handle);
    ensure_ready(handle, *comm);
    return comm->finalized ? Result::invalid_argument : quiesce(handle, comm, "finalized");
  });
}

Result ncclCommRevoke(Handle* handle, int flags) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    if (!handle)
      return Result::success;
    const CommPtr comm = find_communicator(handle);
    if (flags != 0 || comm->finalized)
      return Result::invalid_argument;
    comm->revoked = true;
    comm->interrupt();
    return quiesce(handle, comm, "revoked");
  });
}

Result ncclCommDestroy(Handle* handle) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    if (!handle)
      return Result::success;
    const CommPtr comm = find_communicator(handle);
    ensure_ready(handle, *comm);
    return reclaim(handle, comm, "destroyed");
  });
}

Result ncclCommAbort(Handle* handle) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    if (!handle)
      return Result::success;
    const CommPtr comm = find_communicator(handle);
    comm->interrupt();
    return reclaim(handle, comm, "aborted");
  });
}

}  // extern "C"

GPUSIM_PROFILING_NAME(ncclCommFinalize)
GPUSIM_PROFILING_NAME(ncclCommRevoke)
GPUSIM_PROFILING_NAME(ncclCommDestroy)
GPUSIM_PROFILING_NAME(ncclCommAbort)
