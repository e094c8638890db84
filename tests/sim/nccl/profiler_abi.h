// Versions 4 and 5 of the interface between NCCL and a profiler plugin.
#pragma once

#include <cstddef>
#include <cstdint>

#include "nccl/abi.h"

namespace gpusim::nccl {

// Each is both an event's type and its bit in the plugin's mask.
constexpr int kGroup = 1 << 0;
constexpr int kColl = 1 << 1;
constexpr int kP2p = 1 << 2;
constexpr int kProxyOp = 1 << 3;
constexpr int kProxyStep = 1 << 4;
constexpr int kKernelChannel = 1 << 6;
constexpr int kNetPlugin = 1 << 7;
constexpr int kGroupApi = 1 << 8;
constexpr int kCollApi = 1 << 9;
constexpr int kP2pApi = 1 << 10;
constexpr int kKernelLaunch = 1 << 11;

enum class EventState : int { kernel_channel_stop = 22, group_started = 23, group_ending = 24 };

struct GroupApiFields {
  bool captured;
  int depth;
};

struct CollApiFields {
  const char* function;
  std::size_t count;
  const char* type;
  int root;
  void* stream;
  bool captured;
};

struct P2pApiFields {
  const char* function;
  std::size_t count;
  const char* type;
  void* stream;
  bool captured;
};

struct CollFields {
  std::uint64_t sequence;
  const char* function;
  const void* input;
  void* output;
  std::size_t count;
  int root;
  const char* type;
  std::uint8_t channels;
  std::uint8_t warps;
  const char* algorithm;
  const char* protocol;
  void* group;  // From version 5.
};

struct P2pFields {
  const char* function;
  const void* buffer;
  const char* type;
  std::size_t count;
  int peer;
  std::uint8_t channels;
  void* group;  // From version 5.
};

struct KernelChannelFields {
  std::uint8_t channel;
  std::uint64_t timer;
};

struct EventDescriptor {
  std::uint64_t type;  // In version 4 only the first byte, and the rest is padding.
  void* parent;
  int rank;
  union {
    CollFields coll;
    P2pFields p2p;
    GroupApiFields group_api;
    CollApiFields coll_api;
    P2pApiFields p2p_api;
    void* launch_stream;
    KernelChannelFields kernel_channel;
  };
};

static_assert(offsetof(EventDescriptor, coll.protocol) == 96);
static_assert(offsetof(EventDescriptor, p2p.channels) == 60);
static_assert(offsetof(EventDescriptor, kernel_channel.timer) == 32);

using Logger = void (*)(int level, unsigned long flags, const char* file, int line,
                        const char* format, ...);

struct PluginTable {
  const char* name;
  union {
    Result (*init_v4)(void** context, int* mask, const char* name, std::uint64_t hash, int nodes,
                      int ranks, int rank, Logger logger);
    Result (*init_v5)(void** context, std::uint64_t hash, int* mask, const char* name, int nodes,
                      int ranks, int rank, Logger logger);
  };
  Result (*start_event)(void* context, void** event, EventDescriptor* descriptor);
  Result (*stop_event)(void* event);
  Result (*record_state)(void* event, EventState state, std::uint64_t* timer);
  Result (*finalize)(void* context);
};

}  // namespace gpusim::nccl
