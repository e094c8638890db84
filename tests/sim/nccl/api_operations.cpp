// NCCL's API: the calls that move data, and groups.
#include "nccl/enqueue.h"
#include "nccl/group.h"

using namespace gpusim;
using namespace gpusim::nccl;

// Defines a collective, and its variant that takes an ncclCollConfig_t as well. The options in that
// change nothing here.
#define GPUSIM_UNPACK(...) __VA_ARGS__
#define GPUSIM_COLLECTIVE(name, kind, parameters, ...)                                      \
  extern "C" Result name(const void* input, void* output, std::size_t count, DataType type, \
                         GPUSIM_UNPACK parameters Handle* handle, void* stream) {           \
    return enqueue_task(GPUSIM_ENTRY, handle,                                               \
                        {Function::kind, input, output, count, type, __VA_ARGS__, stream}); \
  }                                                                                         \
  extern "C" Result name##Config(const void* input, void* output, std::size_t count,        \
                                 DataType type, GPUSIM_UNPACK parameters Handle* handle,    \
                                 void* stream, const void* config) {                        \
    return enqueue_task(GPUSIM_ENTRY, handle,                                               \
                        {Function::kind, input, output, count, type, __VA_ARGS__, stream},  \
                        [config] { check_collective_config(config); });                     \
  }                                                                                         \
  GPUSIM_PROFILING_NAME(name)                                                               \
  GPUSIM_PROFILING_NAME(name##Config)

namespace {

void check_collective_config(const void* config) {
  // It begins as a communicator's does.
  if (config && static_cast<const Config*>(config)->magic != kConfigMagic)
    reject(Result::invalid_argument, "ncclCollConfig_t lacks NCCL_COLLCONFIG_INITIALIZER");
}

void check_signal(int signal_index, int context, unsigned flags) {
  if (signal_index != 0 || context != 0 || flags != 0)
    reject(Result::invalid_argument, "the signal index, context and flags must be 0");
}

bool transfers_open_a_public_group() {
  const Locked locked;
  return !reports_at_least(24);
}

Result transfer(Entry entry, Handle* handle, const Task& task) {
  if (!transfers_open_a_public_group())
    return enqueue_task(entry, handle, task);
  ncclGroupStart();
  const Result result = enqueue_task(entry, handle, task);
  const Result ended = ncclGroupEnd();
  return ended == Result::success || ended == Result::in_progress ? result : ended;
}

}  // namespace

// clang-format off
GPUSIM_COLLECTIVE(ncclAllReduce,     all_reduce,     (RedOp op,),           op,         0)
GPUSIM_COLLECTIVE(ncclReduce,        reduce,         (RedOp op, int root,), op,         root)
GPUSIM_COLLECTIVE(ncclReduceScatter, reduce_scatter, (RedOp op,),           op,         0)
GPUSIM_COLLECTIVE(ncclBroadcast,     broadcast,      (int root,),           RedOp::sum, root)
GPUSIM_COLLECTIVE(ncclGather,        gather,         (int root,),           RedOp::sum, root)
GPUSIM_COLLECTIVE(ncclScatter,       scatter,        (int root,),           RedOp::sum, root)
GPUSIM_COLLECTIVE(ncclAllGather,     all_gather,     (),                    RedOp::sum, 0)
GPUSIM_COLLECTIVE(ncclAlltoAll,      all_to_all,     (),                    RedOp::sum, 0)
// clang-format on

extern "C" {

Result ncclBcast(void* buffer, std::size_t count, DataType type, int root, Handle* handle,
                 void* stream) {
  // The log must name this library as the caller, so this may not become a tail call.
  const volatile Result result = ncclBroadcast(buffer, buffer, count, type, root, handle, stream);
  return result;
}

Result ncclSend(const void* input, std::size_t count, DataType type, int peer, Handle* handle,
                void* stream) {
  return transfer(GPUSIM_ENTRY, handle,
                  {Function::send, input, nullptr, count, type, RedOp::sum, peer, stream});
}

Result ncclRecv(void* output, std::size_t count, DataType type, int peer, Handle* handle,
                void* stream) {
  return transfer(GPUSIM_ENTRY, handle,
                  {Function::recv, nullptr, output, count, type, RedOp::sum, peer, stream});
}

Result ncclPutSignal(const void* input, std::size_t count, DataType type, int peer, void* window,
                     std::size_t /*offset*/, int signal_index, int context, unsigned flags,
                     Handle* handle, void* stream) {
  const Task task{Function::put_signal, input, nullptr, count, type, RedOp::sum, peer, stream};
  return enqueue_task(GPUSIM_ENTRY, handle, task, [&] {
    check_signal(signal_index, context, flags);
    require_pointer(window, "peerWin");
    require_pointer(input, "localbuff");
  });
}

Result ncclSignal(int peer, int signal_index, int context, unsigned flags, Handle* handle,
                  void* stream) {
  const Task task{.function = Function::signal, .root = peer, .stream = stream};
  return enqueue_task(GPUSIM_ENTRY, handle, task,
                      [&] { check_signal(signal_index, context, flags); });
}

Result ncclWaitSignal(int count, const SignalWait* waits, Handle* handle, void* stream) {
  Task task{.function = Function::wait_signal, .stream = stream};
  if (waits && count > 0)
    task.waits.assign(waits, waits + count);
  return enqueue_task(GPUSIM_ENTRY, handle, task, [&] {
    if (task.waits.empty())
      reject(Result::invalid_argument, "WaitSignal : there are no descriptors");
    for (const SignalWait& wait : task.waits) {
      check_signal(wait.signal_index, wait.context, 0);
      if (wait.count <= 0)
        reject(Result::invalid_argument, "WaitSignal : opCnt must be positive");
    }
  });
}

Result ncclGroupStart() {
  return nccl_call(GPUSIM_ENTRY, start_group);
}

Result ncclGroupEnd() {
  return nccl_call(GPUSIM_ENTRY, end_group);
}

Result ncclGroupSimulateEnd(SimInfo* info) {
  return nccl_call(GPUSIM_ENTRY, [&] { return simulate_group_end(info); });
}

}  // extern "C"

GPUSIM_PROFILING_NAME(ncclBcast)
GPUSIM_PROFILING_NAME(ncclSend)
GPUSIM_PROFILING_NAME(ncclRecv)
GPUSIM_PROFILING_NAME(ncclPutSignal)
GPUSIM_PROFILING_NAME(ncclSignal)
GPUSIM_PROFILING_NAME(ncclWaitSignal)
GPUSIM_PROFILING_NAME(ncclGroupStart)
GPUSIM_PROFILING_NAME(ncclGroupEnd)
GPUSIM_PROFILING_NAME(ncclGroupSimulateEnd)
