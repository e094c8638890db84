// NCCL's API: the calls that change a communicator's memory. Each waits for all of its ranks.
#include <memory>

#include "nccl/group.h"

using namespace gpusim;
using namespace gpusim::nccl;

namespace {

constexpr int kSymmetricMemory = 1;
constexpr int kSuspendMemory = 1;
constexpr std::uint64_t kByBarrier = 0xbeef;

void add_barrier(const CommPtr& comm) {
  const std::uint64_t key = mix(mix(comm->id, kByBarrier), comm->barriers++);
  auto poll = [comm, key, meeting = std::shared_ptr<Meeting>()]() mutable {
    if (comm->interrupted())
      reject(Result::internal_error, "the communicator was aborted while it waited for its ranks");
    if (!meeting && !comm->has_phantom_peers)
      meeting = std::make_shared<Meeting>(key, comm->size, comm->rank, Member{});
    return !meeting || meeting->everyone_joined();
  };
  add_job({comm, poll});
}

// `begin` checks the arguments, and says whether there is anything to do.
template <typename Begin>
Result change_together(Entry entry, Handle* handle, Begin begin) {
  return nccl_call(entry, [&] {
    const CommPtr comm = find_communicator(handle);
    ensure_ready(handle, *comm);
    const Result result = in_group([&] {
      if (begin(*comm))
        add_barrier(comm);
    });
    return result == Result::success && !comm->blocking ? ask_async_state(handle) : result;
  });
}

}  // namespace

extern "C" {

// The buffer's address serves as the window's handle.
Result ncclCommWindowRegister(Handle* handle, void* buffer, std::size_t size, void** window,
                              int flags) {
  return change_together(GPUSIM_ENTRY, handle, [&](Communicator& comm) {
    require_pointer(window, "win");
    if ((flags & kSymmetricMemory) != 0)
      comm.symmetric_windows[buffer] = size;
    *window = buffer;
    return true;
  });
}

// No kernel runs here, so nothing reads what it would make.
Result ncclDevCommCreate(Handle* handle, const void* requirements, void* /*made*/) {
  return change_together(GPUSIM_ENTRY, handle, [&](Communicator& /*comm*/) {
    require_pointer(requirements, "reqs");
    return true;
  });
}

Result ncclCommSuspend(Handle* handle, int flags) {
  return change_together(GPUSIM_ENTRY, handle,
                         [&](Communicator& /*comm*/) { return (flags & kSuspendMemory) != 0; });
}

Result ncclCommResume(Handle* handle) {
  return change_together(GPUSIM_ENTRY, handle, [](Communicator& /*comm*/) { return true; });
}

}  // extern "C"

GPUSIM_PROFILING_NAME(ncclCommWindowRegister)
GPUSIM_PROFILING_NAME(ncclCommSuspend)
GPUSIM_PROFILING_NAME(ncclCommResume)
