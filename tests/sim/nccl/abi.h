// NCCL's binary interface. It is declared here because it reaches beyond the nccl.h that we build
// with.
#pragma once

#include <array>
#include <cstddef>

namespace gpusim::nccl {

enum class Result : int {
  success,
  cuda_error,
  system_error,
  internal_error,
  invalid_argument,
  invalid_usage,
  remote_error,
  in_progress,
  timeout,
};

enum class DataType : int {
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  bfloat16,
  float8_e4m3,
  float8_e5m2,
};

// Higher values are PreMulSum handles.
enum class RedOp : int { sum, prod, max, min, avg };

struct UniqueId {
  std::array<char, 128> bytes;
};

constexpr unsigned kConfigMagic = 0xcafebeef;

// The start of ncclConfig_t, which grows by appending. Only `size` bytes are there.
struct Config {
  std::size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
  std::array<int, 3> kernel_shape;
  const char* net_name;
  int split_share;
  int traffic_class;
  const char* name;
  int collnet_enable;
  int cta_policy;
  int shrink_share;
};

struct SimInfo {
  std::size_t size;
  unsigned magic;
  unsigned version;
  float estimated_microseconds;
};

struct SignalWait {
  int count;
  int peer;
  int signal_index;
  int context;
};

// What an ncclComm_t points to.
struct Handle;

}  // namespace gpusim::nccl

// The functions that NCCL itself calls by their public names, where a tracer sees the call.
extern "C" {
gpusim::nccl::Result ncclGetUniqueId(gpusim::nccl::UniqueId* id);
gpusim::nccl::Result ncclCommGetAsyncError(gpusim::nccl::Handle* handle,
                                           gpusim::nccl::Result* state);
gpusim::nccl::Result ncclGroupStart();
gpusim::nccl::Result ncclGroupEnd();
}
