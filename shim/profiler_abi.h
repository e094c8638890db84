#pragma once

#include <cstddef>
#include <cstdint>

// The parts of NCCL's profiler plugin interface that we use, in versions 4 (NCCL 2.27) and 5. Later
// NCCLs still look for these.
namespace nccltap::profiler {

inline constexpr int kGroup = 1 << 0;
inline constexpr int kColl = 1 << 1;
inline constexpr int kP2p = 1 << 2;
inline constexpr int kKernelChannel = 1 << 6;
inline constexpr int kCollApi = 1 << 9;
inline constexpr int kP2pApi = 1 << 10;

inline constexpr int kKernelChannelStop = 22;

struct Coll {
  std::uint64_t sequence;
  const char* function;
  const void* source;
  void* target;
  std::size_t count;
  int root;
  const char* datatype;
  std::uint8_t channels;
  std::uint8_t warps;
  const char* algo;
  const char* proto;
};

struct P2p {
  const char* function;
  void* buffer;
  const char* datatype;
  std::size_t count;
  int peer;
  std::uint8_t channels;
};

struct KernelChannel {
  std::uint8_t channel;
  std::uint64_t gpu_time;
};

// `Type` is one byte in version 4, and eight in 5.
template <typename Type>
struct EventDescriptor {
  Type type;
  void* parent;
  int rank;
  union {
    Coll coll;
    P2p p2p;
    KernelChannel kernel_channel;
  };
};

template <typename Type, typename Init>
struct Table {
  const char* name;
  Init* init;
  int (*start_event)(void* context, void** handle, EventDescriptor<Type>* descriptor);
  int (*stop_event)(void* handle);
  // The arguments of kKernelChannelStop begin with the GPU's time.
  int (*record_state)(void* handle, int state, std::uint64_t* arguments);
  int (*finalize)(void* context);
};

using TableV4 =
    Table<std::uint8_t, int(void** context, int* mask, const char* name, std::uint64_t hash,
                            int nodes, int ranks, int rank, void* logger)>;
using TableV5 =
    Table<std::uint64_t, int(void** context, std::uint64_t hash, int* mask, const char* name,
                             int nodes, int ranks, int rank, void* logger)>;

}  // namespace nccltap::profiler
