#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The words of the CSV. Journals store the numbers of Op, DataType, RedOp, Timing and Flag:
// append only.
namespace nccltap {

enum class Kind : std::uint8_t { coll, p2p, rma, setup, meta };

// NOLINTNEXTLINE(readability-enum-initial-value): `other` leaves room to append.
enum class Op : std::uint8_t {
  all_reduce,
  broadcast,
  reduce,
  all_gather,
  reduce_scatter,
  all_to_all,
  gather,
  scatter,
  send,
  recv,
  put_signal,
  signal,
  wait_signal,
  comm_init_rank,
  comm_init_rank_config,
  comm_init_rank_scalable,
  comm_init_all,
  comm_split,
  comm_shrink,
  comm_grow,
  comm_finalize,
  comm_destroy,
  comm_abort,
  comm_revoke,
  // These six are rows only when they fail.
  group_start,
  group_end,
  group_simulate_end,
  get_unique_id,
  comm_get_unique_id,
  comm_get_async_error,
  comm_window_register,
  dev_comm_create,
  comm_suspend,
  comm_resume,
  // RCCL's AlltoAllv, whose count is all that the rank sends. Only calls and journals have it.
  all_to_all_v,
  // Not a call that this version knows: the row carries its name.
  other = 255,
};

// NCCL's own numbers. A job can pass any other value.
enum class DataType : std::int32_t {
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

// NCCL scrambles the handles of user-made operators per communicator, so all are premul_sum.
enum class RedOp : std::uint8_t { sum, prod, max, min, avg, premul_sum, invalid };

enum class Vendor : std::uint8_t { nvidia, amd };

enum class Timing : std::uint8_t { none, events, poll, kernel };

// What held the compute stream for a launch: its own order, as the launch ran on it; its wait for
// another stream; or the host's wait.
enum class JoinedBy : std::uint8_t { none, order, stream, host };

enum class Status : std::uint8_t {
  ok,
  issued,
  captured,
  error,
  aborted,
  calling,
  queued,
  running,
  unknown,
};

using Flags = std::uint8_t;

namespace flag {
// The first such operation on its communicator or to its peer: NCCL may connect inside it.
inline constexpr Flags kFirstUse = 1;
// The end was marked late, so the duration is an upper bound.
inline constexpr Flags kImprecise = 2;
inline constexpr Flags kPoolEmpty = 4;
// Only the end was watched: `queued` then means queued or running.
inline constexpr Flags kUnsampled = 8;
// An AllReduce that the program called as a barrier. Only PyTorch's own files say so.
inline constexpr Flags kBarrier = 16;
// Its times are those of its graph's whole replay.
inline constexpr Flags kInReplay = 32;
// An AlltoAll with its own size for each peer. It has no count, and its bytes are those sent.
inline constexpr Flags kUneven = 64;
}  // namespace flag

// The same on all of a communicator's ranks.
using CommId = std::uint64_t;

template <typename Value, std::equality_comparable_with<Value>... Others>
[[nodiscard]] constexpr bool is_any_of(const Value& value, const Others&... others) {
  return ((value == others) || ...);
}

// A rank's AlltoAllv can meet another's AlltoAll, so their rows have one name.
[[nodiscard]] constexpr Op op_of_row(Op op) {
  return op == Op::all_to_all_v ? Op::all_to_all : op;
}

[[nodiscard]] constexpr Kind kind_of(Op op) {
  if (is_any_of(op, Op::all_reduce, Op::broadcast, Op::reduce, Op::all_gather, Op::reduce_scatter,
                Op::all_to_all, Op::all_to_all_v, Op::gather, Op::scatter)) {
    return Kind::coll;
  }
  if (is_any_of(op, Op::send, Op::recv)) {
    return Kind::p2p;
  }
  return is_any_of(op, Op::put_signal, Op::signal, Op::wait_signal) ? Kind::rma : Kind::setup;
}

[[nodiscard]] constexpr bool moves_data(Kind kind) {
  return is_any_of(kind, Kind::coll, Kind::p2p, Kind::rma);
}

[[nodiscard]] constexpr bool has_root(Op op) {
  return op == Op::broadcast || op == Op::reduce || op == Op::gather || op == Op::scatter;
}

[[nodiscard]] constexpr bool has_redop(Op op) {
  return op == Op::all_reduce || op == Op::reduce || op == Op::reduce_scatter;
}

[[nodiscard]] constexpr bool has_buffer(Op op) {
  return is_any_of(kind_of(op), Kind::coll, Kind::p2p) || op == Op::put_signal;
}

[[nodiscard]] constexpr bool creates_communicator(Op op) {
  return is_any_of(op, Op::comm_init_rank, Op::comm_init_rank_config, Op::comm_init_rank_scalable,
                   Op::comm_init_all, Op::comm_split, Op::comm_shrink, Op::comm_grow);
}

// No operation can follow one of these on its communicator.
[[nodiscard]] constexpr bool ends_communicator(Op op) {
  return is_any_of(op, Op::comm_finalize, Op::comm_destroy, Op::comm_abort, Op::comm_revoke);
}

// All of a communicator's ranks must make these, in the same order, and wait for each other.
[[nodiscard]] constexpr bool changes_communicator(Op op) {
  return is_any_of(op, Op::comm_window_register, Op::dev_comm_create, Op::comm_suspend,
                   Op::comm_resume);
}

[[nodiscard]] constexpr bool is_unfinished(Status status) {
  return is_any_of(status, Status::calling, Status::queued, Status::running, Status::unknown);
}

[[nodiscard]] std::string_view name_of(Kind kind);
[[nodiscard]] std::string_view name_of(Op op);
[[nodiscard]] std::string_view name_of(RedOp redop);
[[nodiscard]] std::string_view name_of(Timing timing);
[[nodiscard]] std::string_view name_of(JoinedBy joined_by);
[[nodiscard]] std::string_view name_of(Status status);
// A number that NCCL does not define is named like `type17`.
[[nodiscard]] std::string name_of(DataType type);
// Joined by `+`.
[[nodiscard]] std::string name_of_flags(Flags flags);
[[nodiscard]] std::string name_of_comm(CommId id);
// `ncclInvalidArgument` for 4.
[[nodiscard]] std::string name_of_result(int result);

// The inverses ignore letter case, and give nothing for a word that they do not know.
[[nodiscard]] std::optional<Kind> parse_kind(std::string_view text);
[[nodiscard]] std::optional<Op> parse_op(std::string_view text);
[[nodiscard]] std::optional<RedOp> parse_redop(std::string_view text);
[[nodiscard]] std::optional<Timing> parse_timing(std::string_view text);
[[nodiscard]] std::optional<JoinedBy> parse_joined_by(std::string_view text);
[[nodiscard]] std::optional<Status> parse_status(std::string_view text);
[[nodiscard]] std::optional<DataType> parse_data_type(std::string_view text);
[[nodiscard]] std::optional<CommId> parse_comm(std::string_view text);
// Passes over flags that it does not know.
[[nodiscard]] Flags parse_flags(std::string_view text);

[[nodiscard]] bool equal_ignoring_case(std::string_view left, std::string_view right);

// nccltap's own version.
[[nodiscard]] std::string_view version();

}  // namespace nccltap
