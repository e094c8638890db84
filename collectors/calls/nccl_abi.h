#pragma once

#include <array>
#include <cstddef>

#include "collectors/gpu/driver.h"

// NCCL's binary interface, declared here because we wrap calls that are newer than any one nccl.h.
// RCCL has the same. Tests hold these against the real headers of both.
namespace nccltap::nccl {

using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kInvalidArgument = 4;
inline constexpr Result kInvalidUsage = 5;
// From a non-blocking communicator: accepted, and going on in another thread.
inline constexpr Result kInProgress = 7;

[[nodiscard]] constexpr bool failed(Result result) {
  return result != kSuccess && result != kInProgress;
}

inline constexpr int kSplitNoColor = -1;
inline constexpr int kShrinkAbort = 1;

struct OpaqueComm;
using Comm = OpaqueComm*;
using Stream = void*;

struct UniqueId {
  std::array<char, 128> bytes;
};

// The start of ncclConfig_t, which grows by appending. Read no further than `size`.
struct Config {
  static constexpr unsigned kMagic = 0xcafebeef;
  std::size_t size;
  unsigned magic;
  unsigned version;
  std::array<int, 4> blocking_and_ctas;
  const char* net_name;
  int split_share;
  int traffic_class;
  const char* comm_name;
  std::array<int, 2> collnet_and_cta_policy;
  int shrink_share;

  [[nodiscard]] bool has_field_at(std::size_t offset) const {
    return magic == kMagic && offset < size;
  }
};

struct WaitSignalDescriptor {
  int operations;
  int peer;
  int signal;
  int context;
};

// One loaded copy of NCCL, and what we ask of it. Any function may be missing.
struct Library {
  static constexpr std::size_t kMost = 8;
  std::size_t index = 0;
  const char* path = "";
  Result (*get_version)(int*) = nullptr;
  Result (*comm_count)(Comm, int*) = nullptr;
  Result (*comm_user_rank)(Comm, int*) = nullptr;
  Result (*comm_cu_device)(Comm, int*) = nullptr;
  const char* (*get_last_error)(Comm) = nullptr;
  gpu::Runtime runtime;

  [[nodiscard]] bool is_rccl() const { return runtime.hip != nullptr; }
};

}  // namespace nccltap::nccl
