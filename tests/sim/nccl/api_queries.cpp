// NCCL's API: versions, errors, a communicator's properties, reduction operators and buffers.
#include <unistd.h>

#include <cstring>

#include "core/memory.h"
#include "core/settings.h"
#include "nccl/communicator.h"
#include "nccl/nccl_call.h"

using namespace gpusim;
using namespace gpusim::nccl;

namespace {

constexpr int kScalarOnDevice = 0;

constexpr std::array kResultTexts{
    "no error",       "unhandled cuda error",  "unhandled system error",
    "internal error", "invalid argument",      "invalid usage",
    "remote error",   "operation in progress", "timeout"};

CommPtr ready_communicator(Handle* handle) {
  CommPtr comm = find_communicator(handle);
  ensure_ready(handle, *comm);
  return comm;
}

// While its group is still open, a new communicator answers 0 and reports no error.
template <typename Property>
Result query(Entry entry, Handle* handle, int* out, Property property) {
  return nccl_call(entry, [&] {
    const CommPtr comm = ready_communicator(handle);
    require_pointer(out, "result");
    if (!comm->initialized)
      report_violation("communicator_not_ready");
    *out = comm->initialized ? property(*comm) : 0;
  });
}

// ncclCommGetAsyncError frees a finished launch without a lock, so only the job may call it.
void check_caller_belongs_to_job() {
  const Caller& caller = this_caller();
  if (caller.uses_driver && !caller.job_thread && caller.thread != getpid())
    report_violation("async_error_from_tool_thread");
}

// The same factor has another handle on each communicator and rank.
RedOp unused_op(const Communicator& comm) {
  auto number = static_cast<int>(mix(comm.id, comm.rank) % (1 << 30)) + 16;
  while (comm.scalars.contains(static_cast<RedOp>(number)))
    ++number;
  return static_cast<RedOp>(number);
}

}  // namespace

extern "C" {

Result ncclGetVersion(int* version) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    require_pointer(version, "version");
    *version = settings().nccl_version;
  });
}

const char* ncclGetErrorString(Result result) {
  const auto index = static_cast<std::size_t>(result);
  return index < kResultTexts.size() ? kResultTexts.at(index) : "unknown result code";
}

const char* ncclGetLastError(Handle* /*handle*/) {
  return last_error();
}

Result ncclCommGetAsyncError(Handle* handle, Result* state) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    check_caller_belongs_to_job();
    const CommPtr comm = find_communicator(handle);
    require_pointer(state, "asyncError");
    *state = comm->async_state;
  });
}

Result ncclCommCount(Handle* handle, int* size) {
  return query(GPUSIM_ENTRY, handle, size, [](const Communicator& comm) { return comm.size; });
}

Result ncclCommUserRank(Handle* handle, int* rank) {
  return query(GPUSIM_ENTRY, handle, rank, [](const Communicator& comm) { return comm.rank; });
}

Result ncclCommCuDevice(Handle* handle, int* device) {
  return query(GPUSIM_ENTRY, handle, device,
               [](const Communicator& comm) { return comm.device().ordinal; });
}

Result ncclRedOpCreatePreMulSum(RedOp* op, const void* value, DataType type, int residence,
                                Handle* handle) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    const CommPtr comm = ready_communicator(handle);
    if (!op || !value || !is_valid(type))
      reject(Result::invalid_argument, "PreMulSum needs a handle, a scalar and a valid type");
    Scalar scalar{.type = type};
    if (residence == kScalarOnDevice)
      scalar.on_device = value;
    else
      std::memcpy(scalar.value.data(), value, size_of(type));
    *op = unused_op(*comm);
    comm->scalars[*op] = scalar;
  });
}

Result ncclRedOpDestroy(RedOp op, Handle* handle) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    if (find_communicator(handle)->scalars.erase(op) == 0)
      reject(Result::invalid_argument, "this communicator did not create that operator");
  });
}

Result ncclMemAlloc(void** address, std::size_t size) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    admit(Api::nccl);
    store(address, allocate(runtime_context(), MemoryKind::device, size));
  });
}

Result ncclMemFree(void* address) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    if (address)
      free_memory(address);
  });
}

// The buffer's address serves as the handle of its registration.
Result ncclCommRegister(Handle* handle, void* buffer, std::size_t /*size*/, void** registration) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    find_communicator(handle);
    require_pointer(registration, "handle");
    *registration = buffer;
  });
}

Result ncclCommDeregister(Handle* handle, void* /*registration*/) {
  return nccl_call(GPUSIM_ENTRY, [&] { find_communicator(handle); });
}

Result ncclCommWindowDeregister(Handle* handle, void* window) {
  return nccl_call(GPUSIM_ENTRY,
                   [&] { find_communicator(handle)->symmetric_windows.erase(window); });
}

Result ncclWinGetUserPtr(Handle* handle, void* window, void** buffer) {
  return nccl_call(GPUSIM_ENTRY, [&] {
    find_communicator(handle);
    require_pointer(buffer, "outUserPtr");
    *buffer = window;
  });
}

}  // extern "C"

GPUSIM_PROFILING_NAME(ncclGetVersion)
GPUSIM_PROFILING_NAME(ncclGetErrorString)
GPUSIM_PROFILING_NAME(ncclGetLastError)
GPUSIM_PROFILING_NAME(ncclCommGetAsyncError)
GPUSIM_PROFILING_NAME(ncclCommCount)
GPUSIM_PROFILING_NAME(ncclCommUserRank)
GPUSIM_PROFILING_NAME(ncclCommCuDevice)
GPUSIM_PROFILING_NAME(ncclRedOpCreatePreMulSum)
GPUSIM_PROFILING_NAME(ncclRedOpDestroy)
GPUSIM_PROFILING_NAME(ncclMemAlloc)
GPUSIM_PROFILING_NAME(ncclMemFree)
GPUSIM_PROFILING_NAME(ncclCommRegister)
GPUSIM_PROFILING_NAME(ncclCommDeregister)
GPUSIM_PROFILING_NAME(ncclCommWindowDeregister)
GPUSIM_PROFILING_NAME(ncclWinGetUserPtr)
