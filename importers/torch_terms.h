#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/row.h"

// PyTorch's words for what NCCL does, which its profiler and its Flight Recorder share.
namespace nccltap::importers {

// The names of launches that stand for several calls.
inline constexpr std::string_view kCoalesced = "Coalesced";
inline constexpr std::string_view kSendRecv = "SendRecv";

// From `all_reduce`, `_allgather_base`, `all_to_allv`, `send 0->1` and their like.
[[nodiscard]] std::optional<Op> parse_torch_op(std::string_view name);

// From `barrier` or `all_reduce_barrier`.
[[nodiscard]] bool is_torch_barrier(std::string_view name);

// From `Float` or `c10::BFloat16`, as NCCL is given it.
[[nodiscard]] std::optional<DataType> parse_torch_dtype(std::string_view name);

// Ranks in the group.
struct TransferEnds {
  int own = 0;
  int peer = 0;
};

// From `send 0->1` or `recv 1<-0`.
[[nodiscard]] std::optional<TransferEnds> parse_transfer_ends(std::string_view name);

// From `[0, 1, 2]`. Empty if it was shortened with dots, or is no such list.
[[nodiscard]] std::vector<int> parse_rank_list(std::string_view text);

// Elements of all input tensors, and of all output tensors.
struct TensorSizes {
  std::optional<std::int64_t> in;
  std::optional<std::int64_t> out;
  std::optional<DataType> dtype;

  // The size that is equal on all ranks in a correct job, if the operation has one.
  [[nodiscard]] std::optional<std::int64_t> agreed_elements(Op op) const;
};

// Sets count, dtype and bytes from the row's op and communicator. Where ranks may legally differ,
// the count stays empty, so that it cannot read as a mismatch.
void set_sizes(const TensorSizes& sizes, Row& row);

struct TorchGroup {
  std::string name;
  std::string description;
  // Global ranks, in the group's order. Empty if unknown.
  std::vector<int> ranks;

  // `job` keeps apart the groups of different jobs, whose names repeat.
  [[nodiscard]] CommId id(std::uint64_t job) const;
  [[nodiscard]] std::optional<int> position_of(int global_rank) const;
  [[nodiscard]] Communicator seen_from(std::optional<int> global_rank, std::uint64_t job) const;
};

}  // namespace nccltap::importers
