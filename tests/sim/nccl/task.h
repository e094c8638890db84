// One operation, as its call asked for it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/op_log.h"
#include "nccl/abi.h"

namespace gpusim::nccl {

enum class Function {
  broadcast,
  reduce,
  all_gather,
  reduce_scatter,
  all_reduce,
  all_to_all,
  gather,
  scatter,
  send,
  recv,
  put_signal,
  signal,
  wait_signal,
};

// The factor of a PreMulSum: a value, or where on the device it will be when the kernel runs.
struct Scalar {
  DataType type = DataType::float32;
  std::array<std::byte, 8> value{};
  const void* on_device = nullptr;
};

// A Send or Recv as the profiler plugin is told of it.
struct Transfer {
  bool sends = false;
  const void* buffer = nullptr;
  int peer = 0;
  void* p2p_api = nullptr;
};

// What the profiler plugin wanted when the call was made, and its handles for the call.
struct Profiled {
  int mask = 0;
  void* group_api = nullptr;
  void* coll_api = nullptr;
  std::vector<Transfer> transfers;
};

struct Task {
  Function function = Function::all_reduce;
  const void* input = nullptr;
  void* output = nullptr;
  std::size_t count = 0;
  DataType type = DataType::int8;
  RedOp op = RedOp::sum;
  int root = 0;  // Or the peer, which NCCL checks under the same name.
  void* stream = nullptr;

  std::vector<SignalWait> waits;
  std::optional<Scalar> scalar;
  OpRecordPtr record;
  Profiled profiled;
  bool is_skipped = false;

  const char* name() const;
  bool is_collective() const { return function < Function::send; }
  // NCCL builds the other collectives from Sends and Recvs.
  bool has_own_kernel() const { return function <= Function::all_reduce; }
  bool is_transfer() const { return function == Function::send || function == Function::recv; }
  bool is_one_sided() const { return function > Function::recv; }
  bool reduces() const;
  bool has_root() const;

  // `count` elements.
  std::size_t bytes() const;
  // What crosses one rank's link.
  double bus_bytes(int ranks) const;
  // What decides the order within a group.
  std::size_t traffic(int ranks) const;
  // Equal on ranks whose calls match.
  std::uint64_t signature() const;
  const char* algorithm() const;
  const char* protocol() const;
};

bool is_valid(DataType type);
std::size_t size_of(DataType type);
const char* name_of(DataType type);
const char* name_of(RedOp op);

std::uint64_t mix(std::uint64_t hash, std::uint64_t value);

}  // namespace gpusim::nccl
