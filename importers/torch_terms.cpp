#include "importers/torch_terms.h"

#include <algorithm>
#include <array>
#include <utility>

#include "importers/bytes/text.h"
#include "importers/limits.h"
#include "model/bandwidth.h"
#include "model/hash.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

// By prefix, so a longer name comes before the one that begins it.
constexpr auto kOps = std::to_array<std::pair<std::string_view, Op>>({
    {"allreduce", Op::all_reduce},
    {"barrier", Op::all_reduce},
    {"allgather", Op::all_gather},
    {"alltoall", Op::all_to_all},
    {"reducescatter", Op::reduce_scatter},
    {"reduce", Op::reduce},
    {"broadcast", Op::broadcast},
    {"gather", Op::gather},
    {"scatter", Op::scatter},
    {"send", Op::send},
    {"recv", Op::recv},
});

// ScalarType's names, then the C++ types' that recorded shapes carry.
constexpr auto kDataTypes = std::to_array<std::pair<std::string_view, DataType>>({
    {"float", DataType::float32},
    {"double", DataType::float64},
    {"half", DataType::float16},
    {"bfloat16", DataType::bfloat16},
    {"char", DataType::int8},
    {"byte", DataType::uint8},
    {"bool", DataType::uint8},
    {"int", DataType::int32},
    {"long", DataType::int64},
    {"uint32", DataType::uint32},
    {"uint64", DataType::uint64},
    {"float8e4m3fn", DataType::float8_e4m3},
    {"float8e5m2", DataType::float8_e5m2},
    {"float8e4m3fnuz", DataType::float8_e4m3},
    {"float8e5m2fnuz", DataType::float8_e5m2},
    {"signedchar", DataType::int8},
    {"unsignedchar", DataType::uint8},
    {"longint", DataType::int64},
});

std::optional<int> parse_rank(std::string_view text) {
  const std::optional<int> rank = parse_integer<int>(trimmed(text));
  return rank && *rank >= 0 && *rank < limit::kRanks ? rank : std::nullopt;
}

std::optional<std::int64_t> count_of(const TensorSizes& sizes, Op op, int ranks) {
  if (op == Op::all_gather && !sizes.out) {
    return sizes.in;
  }
  if (op == Op::all_gather || op == Op::reduce_scatter) {
    const std::optional<std::int64_t> whole = sizes.agreed_elements(op);
    const bool is_even = whole && ranks > 0 && *whole % ranks == 0;
    return is_even ? std::optional(*whole / ranks) : std::nullopt;
  }
  return sizes.agreed_elements(op);
}

}  // namespace

std::optional<Op> parse_torch_op(std::string_view name) {
  const std::string letters = folded(name);
  // The pieces of an uneven all-gather or reduce-scatter.
  if (letters.ends_with("oop") || letters.starts_with("sendrecv")) {
    return std::nullopt;
  }
  const auto* const found = std::ranges::find_if(
      kOps, [&](const auto& known) { return letters.starts_with(known.first); });
  return found == kOps.end() ? std::nullopt : std::optional(found->second);
}

bool is_torch_barrier(std::string_view name) {
  return name.ends_with("barrier");
}

std::optional<DataType> parse_torch_dtype(std::string_view name) {
  consume(name, "c10::");
  const std::string letters = folded(name);
  const auto* const found =
      std::ranges::find_if(kDataTypes, [&](const auto& known) { return letters == known.first; });
  return found == kDataTypes.end() ? std::nullopt : std::optional(found->second);
}

std::optional<TransferEnds> parse_transfer_ends(std::string_view name) {
  take_until(name, ' ');
  const std::size_t arrow = std::min(name.find("->"), name.find("<-"));
  if (arrow == std::string_view::npos) {
    return std::nullopt;
  }
  const std::optional<int> own = parse_rank(name.substr(0, arrow));
  const std::optional<int> peer = parse_rank(name.substr(arrow + 2));
  return own && peer ? std::optional(TransferEnds{*own, *peer}) : std::nullopt;
}

std::vector<int> parse_rank_list(std::string_view text) {
  text = trimmed(text);
  if (!consume(text, "[") || !text.ends_with(']')) {
    return {};
  }
  text.remove_suffix(1);
  std::vector<int> ranks;
  while (!text.empty()) {
    const std::optional<int> rank = parse_rank(take_until(text, ','));
    if (!rank || ranks.size() == limit::kRanks) {
      return {};
    }
    ranks.push_back(*rank);
  }
  return ranks;
}

std::optional<std::int64_t> TensorSizes::agreed_elements(Op op) const {
  switch (op) {
    case Op::all_gather:
      return out;
    // A scatter's tensors are recorded differently on its root, and from version to version.
    case Op::scatter:
    case Op::all_to_all:
    case Op::other:
      return std::nullopt;
    default:
      return in;
  }
}

void set_sizes(const TensorSizes& sizes, Row& row) {
  const std::optional<int> ranks = row.comm != nullptr ? row.comm->size : std::nullopt;
  const bool is_comparable = row.op != Op::scatter && row.op != Op::other;
  row.dtype = is_comparable ? sizes.dtype : std::nullopt;
  row.count = count_of(sizes, row.op, ranks.value_or(0));
  if (!row.dtype) {
    return;
  }
  if (row.count) {
    row.bytes = operation_bytes(row.op, *row.count, *row.dtype, ranks);
  } else if (const auto whole = row.op == Op::all_gather ? sizes.out : sizes.in) {
    row.bytes = operation_bytes(row.op, static_cast<std::uint64_t>(*whole), *row.dtype, 1);
  }
}

CommId TorchGroup::id(std::uint64_t job) const {
  // The groups that one split makes share a name.
  std::uint64_t hash = hash_combine(job, hash_bytes(name));
  for (const int rank : ranks) {
    hash = hash_combine(hash, static_cast<std::uint64_t>(rank));
  }
  return hash;
}

std::optional<int> TorchGroup::position_of(int global_rank) const {
  const auto found = std::ranges::find(ranks, global_rank);
  if (found == ranks.end()) {
    return std::nullopt;
  }
  return static_cast<int>(found - ranks.begin());
}

Communicator TorchGroup::seen_from(std::optional<int> global_rank, std::uint64_t job) const {
  Communicator comm{.id = id(job), .name = name, .global_rank = global_rank};
  if (!description.empty() && description != "undefined") {
    comm.name = name.empty() ? description : description + " " + name;
  }
  if (!ranks.empty()) {
    comm.rank = global_rank ? position_of(*global_rank) : std::nullopt;
    comm.size = static_cast<int>(ranks.size());
  }
  return comm;
}

}  // namespace nccltap::importers
