#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "collectors/calls/nccl_abi.h"

// The one list of wrapped calls. Each row is
//   X(name, how it is traced, parameters, arguments, what we record of them...)
// and its parameters must be exactly NCCL's, since they are passed on.

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists and names.

// A collective, and its variant that takes a per-call configuration.
#define NCCLTAP_COLLECTIVE(X, name, parameters, arguments, ...)                                    \
  X(name, TraceData, (NCCLTAP_LIST parameters), (NCCLTAP_LIST arguments), __VA_ARGS__)             \
  X(name##Config, TraceData, (NCCLTAP_LIST parameters, const void* config),                        \
    (NCCLTAP_LIST arguments, config), __VA_ARGS__)

#define NCCLTAP_PLAIN(X, name, operation)                                                          \
  NCCLTAP_COLLECTIVE(X, name,                                                                      \
    (const void* source, void* target, std::size_t count, int type, Comm comm, Stream stream),     \
    (source, target, count, type, comm, stream),                                                   \
    .op = Op::operation, .comm = comm, .stream = stream, .count = count, .dtype = type,            \
    .source = source, .target = target)

#define NCCLTAP_WITH(X, name, operation, field)                                                    \
  NCCLTAP_COLLECTIVE(X, name,                                                                      \
    (const void* source, void* target, std::size_t count, int type, int field, Comm comm,          \
     Stream stream),                                                                               \
    (source, target, count, type, field, comm, stream),                                            \
    .op = Op::operation, .comm = comm, .stream = stream, .count = count, .dtype = type,            \
    .field = (field), .source = source, .target = target)

#define NCCLTAP_LIST(...) __VA_ARGS__

#define NCCLTAP_CALLS(X) NCCLTAP_NCCL_CALLS(X) NCCLTAP_RCCL_CALLS(X)

#define NCCLTAP_UNEVEN(X, name)                                                                    \
  X(name, TraceData,                                                                               \
    (const void* source, const std::size_t* sent, const std::size_t* source_offsets, void* target, \
     const std::size_t* received, const std::size_t* target_offsets, int type, Comm comm,          \
     Stream stream),                                                                               \
    (source, sent, source_offsets, target, received, target_offsets, type, comm, stream),          \
    .op = Op::all_to_all_v, .comm = comm, .stream = stream, .counts = sent, .dtype = type,         \
    .source = source, .target = target)

// What RCCL has besides NCCL's calls. It changed its spelling to NCCL's in 2.28.
#define NCCLTAP_RCCL_CALLS(X)                                                                      \
  X(ncclAllToAll, TraceData,                                                                       \
    (const void* source, void* target, std::size_t count, int type, Comm comm, Stream stream),     \
    (source, target, count, type, comm, stream),                                                   \
    .op = Op::all_to_all, .comm = comm, .stream = stream, .count = count, .dtype = type,           \
    .source = source, .target = target)                                                            \
  NCCLTAP_UNEVEN(X, ncclAllToAllv)                                                                 \
  NCCLTAP_UNEVEN(X, ncclAlltoAllv)                                                                 \
  X(ncclAllReduceWithBias, TraceData,                                                              \
    (const void* source, void* target, std::size_t count, int type, int redop, Comm comm,          \
     Stream stream, const void* bias),                                                             \
    (source, target, count, type, redop, comm, stream, bias),                                      \
    .op = Op::all_reduce, .comm = comm, .stream = stream, .count = count, .dtype = type,           \
    .redop = redop, .source = source, .target = target)

#define NCCLTAP_NCCL_CALLS(X)                                                                      \
  NCCLTAP_WITH(X, ncclAllReduce, all_reduce, redop)                                                \
  NCCLTAP_WITH(X, ncclReduceScatter, reduce_scatter, redop)                                        \
  NCCLTAP_WITH(X, ncclBroadcast, broadcast, peer)                                                  \
  NCCLTAP_WITH(X, ncclGather, gather, peer)                                                        \
  NCCLTAP_WITH(X, ncclScatter, scatter, peer)                                                      \
  NCCLTAP_PLAIN(X, ncclAllGather, all_gather)                                                      \
  NCCLTAP_PLAIN(X, ncclAlltoAll, all_to_all)                                                       \
  NCCLTAP_COLLECTIVE(X, ncclReduce,                                                                \
    (const void* source, void* target, std::size_t count, int type, int redop, int root,           \
     Comm comm, Stream stream),                                                                    \
    (source, target, count, type, redop, root, comm, stream),                                      \
    .op = Op::reduce, .comm = comm, .stream = stream, .count = count, .dtype = type,               \
    .redop = redop, .peer = root, .source = source, .target = target)                              \
  X(ncclBcast, TraceData,                                                                          \
    (void* buffer, std::size_t count, int type, int root, Comm comm, Stream stream),               \
    (buffer, count, type, root, comm, stream),                                                     \
    .op = Op::broadcast, .comm = comm, .stream = stream, .count = count, .dtype = type,            \
    .peer = root, .source = buffer, .target = buffer)                                              \
  X(ncclSend, TraceData,                                                                           \
    (const void* buffer, std::size_t count, int type, int peer, Comm comm, Stream stream),         \
    (buffer, count, type, peer, comm, stream),                                                     \
    .op = Op::send, .comm = comm, .stream = stream, .count = count, .dtype = type, .peer = peer,   \
    .source = buffer)                                                                              \
  X(ncclRecv, TraceData,                                                                           \
    (void* buffer, std::size_t count, int type, int peer, Comm comm, Stream stream),               \
    (buffer, count, type, peer, comm, stream),                                                     \
    .op = Op::recv, .comm = comm, .stream = stream, .count = count, .dtype = type, .peer = peer,   \
    .source = buffer)                                                                              \
  X(ncclPutSignal, TraceData,                                                                      \
    (const void* buffer, std::size_t count, int type, int peer, void* window, std::size_t offset,  \
     int signal, int context, unsigned flags, Comm comm, Stream stream),                           \
    (buffer, count, type, peer, window, offset, signal, context, flags, comm, stream),             \
    .op = Op::put_signal, .comm = comm, .stream = stream, .count = count, .dtype = type,           \
    .peer = peer)                                                                                  \
  X(ncclSignal, TraceData,                                                                         \
    (int peer, int signal, int context, unsigned flags, Comm comm, Stream stream),                 \
    (peer, signal, context, flags, comm, stream),                                                  \
    .op = Op::signal, .comm = comm, .stream = stream, .peer = peer)                                \
  X(ncclWaitSignal, TraceData,                                                                     \
    (int count, WaitSignalDescriptor* descriptors, Comm comm, Stream stream),                      \
    (count, descriptors, comm, stream),                                                            \
    .op = Op::wait_signal, .comm = comm, .stream = stream,                                         \
    .peer = count == 1 && descriptors != nullptr ? descriptors->peer : -1)                         \
                                                                                                   \
  X(ncclCommInitRank, TraceSetup,                                                                  \
    (Comm* made, int size, UniqueId id, int rank), (made, size, id, rank),                         \
    .op = Op::comm_init_rank, .made = made, .id = &id, .size = size, .rank = rank)                 \
  X(ncclCommInitRankConfig, TraceSetup,                                                            \
    (Comm* made, int size, UniqueId id, int rank, Config* config), (made, size, id, rank, config), \
    .op = Op::comm_init_rank_config, .made = made, .id = &id, .config = config, .size = size,      \
    .rank = rank)                                                                                  \
  X(ncclCommInitRankScalable, TraceSetup,                                                          \
    (Comm* made, int size, int rank, int id_count, UniqueId* ids, Config* config),                 \
    (made, size, rank, id_count, ids, config),                                                     \
    .op = Op::comm_init_rank_scalable, .made = made, .id = id_count > 0 ? ids : nullptr,           \
    .config = config, .size = size, .rank = rank)                                                  \
  X(ncclCommInitAll, TraceSetup,                                                                   \
    (Comm* made, int size, const int* devices), (made, size, devices),                             \
    .op = Op::comm_init_all, .made = made, .size = size)                                           \
  X(ncclCommSplit, TraceSetup,                                                                     \
    (Comm comm, int color, int key, Comm* made, Config* config), (comm, color, key, made, config), \
    .op = Op::comm_split, .comm = comm, .made = made, .config = config, .color = color,            \
    .key = key)                                                                                    \
  X(ncclCommShrink, TraceSetup,                                                                    \
    (Comm comm, int* excluded, int count, Comm* made, Config* config, int flags),                  \
    (comm, excluded, count, made, config, flags),                                                  \
    .op = Op::comm_shrink, .comm = comm, .made = made, .config = config, .flags = flags,           \
    .excluded = excluded, .excluded_count = count)                                                 \
  X(ncclCommGrow, TraceSetup,                                                                      \
    (Comm comm, int size, const UniqueId* id, int rank, Comm* made, Config* config),               \
    (comm, size, id, rank, made, config),                                                          \
    .op = Op::comm_grow, .comm = comm, .made = made, .id = id, .config = config, .size = size,     \
    .rank = rank)                                                                                  \
  X(ncclCommFinalize, TraceSetup, (Comm comm), (comm), .op = Op::comm_finalize, .comm = comm)      \
  X(ncclCommDestroy, TraceSetup, (Comm comm), (comm), .op = Op::comm_destroy, .comm = comm)        \
  X(ncclCommAbort, TraceSetup, (Comm comm), (comm), .op = Op::comm_abort, .comm = comm)            \
  X(ncclCommRevoke, TraceSetup, (Comm comm, int flags), (comm, flags),                             \
    .op = Op::comm_revoke, .comm = comm)                                                           \
  X(ncclCommWindowRegister, TraceSetup,                                                            \
    (Comm comm, void* buffer, std::size_t size, void** window, int flags),                         \
    (comm, buffer, size, window, flags), .op = Op::comm_window_register, .comm = comm)             \
  X(ncclDevCommCreate, TraceSetup,                                                                 \
    (Comm comm, const void* requirements, void* made), (comm, requirements, made),                 \
    .op = Op::dev_comm_create, .comm = comm)                                                       \
  X(ncclCommSuspend, TraceSetup, (Comm comm, int flags), (comm, flags),                            \
    .op = Op::comm_suspend, .comm = comm)                                                          \
  X(ncclCommResume, TraceSetup, (Comm comm), (comm), .op = Op::comm_resume, .comm = comm)          \
                                                                                                   \
  X(ncclGroupStart, TraceGroupStart, (), (), )                                                     \
  X(ncclGroupEnd, TraceGroupEnd, (), (), Op::group_end)                                            \
  X(ncclGroupSimulateEnd, TraceGroupEnd, (void* info), (info),                                     \
    info != nullptr ? Op::group_simulate_end : Op::group_end)                                      \
  X(ncclGetUniqueId, TraceUniqueId, (UniqueId* id), (id), .op = Op::get_unique_id)                 \
  X(ncclCommGetUniqueId, TraceUniqueId, (Comm comm, UniqueId* id), (comm, id),                     \
    .op = Op::comm_get_unique_id, .comm = comm, .id = id)                                          \
  X(ncclCommGetAsyncError, TraceAsyncState, (Comm comm, Result* state), (comm, state),             \
    .comm = comm, .state = state)

// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

namespace nccltap::shim {

#define NCCLTAP_AS_NAME(name, ...) std::string_view(#name),
inline constexpr std::array kWrappedNames{NCCLTAP_CALLS(NCCLTAP_AS_NAME)};
#undef NCCLTAP_AS_NAME

// A call's position in the list.
using Api = std::size_t;

[[nodiscard]] constexpr std::optional<Api> find_api(std::string_view name) {
  for (Api api = 0; api < kWrappedNames.size(); ++api) {
    if (kWrappedNames[api] == name) {
      return api;
    }
  }
  return std::nullopt;
}

}  // namespace nccltap::shim
