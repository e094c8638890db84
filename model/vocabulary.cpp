#include "model/vocabulary.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "model/numbers.h"

namespace nccltap {
namespace {

using Names = std::span<const std::string_view>;

template <typename... Words>
constexpr auto words(Words... list) {
  return std::array<std::string_view, sizeof...(Words)>{list...};
}

constexpr auto kKinds = words("coll", "p2p", "rma", "setup", "meta");
constexpr auto kOps =
    words("AllReduce", "Broadcast", "Reduce", "AllGather", "ReduceScatter", "AlltoAll", "Gather",
          "Scatter", "Send", "Recv", "PutSignal", "Signal", "WaitSignal", "CommInitRank",
          "CommInitRankConfig", "CommInitRankScalable", "CommInitAll", "CommSplit", "CommShrink",
          "CommGrow", "CommFinalize", "CommDestroy", "CommAbort", "CommRevoke", "GroupStart",
          "GroupEnd", "GroupSimulateEnd", "GetUniqueId", "CommGetUniqueId", "CommGetAsyncError",
          "CommWindowRegister", "DevCommCreate", "CommSuspend", "CommResume");
constexpr auto kDataTypes = words("int8", "uint8", "int32", "uint32", "int64", "uint64", "float16",
                                  "float32", "float64", "bfloat16", "float8_e4m3", "float8_e5m2");
constexpr auto kRedOps = words("sum", "prod", "max", "min", "avg", "premulsum", "invalid");
constexpr auto kTimings = words("", "events", "poll", "kernel");
constexpr auto kStatuses = words("ok", "issued", "captured", "error", "aborted", "calling",
                                 "queued", "running", "unknown");
constexpr auto kFlags =
    words("first_use", "imprecise", "pool_empty", "unsampled", "barrier", "in_replay", "uneven");
constexpr auto kJoiners = words("", "order", "stream", "host");
constexpr auto kResults = words("ncclSuccess", "ncclUnhandledCudaError", "ncclSystemError",
                                "ncclInternalError", "ncclInvalidArgument", "ncclInvalidUsage",
                                "ncclRemoteError", "ncclInProgress", "ncclTimeout");
static_assert(kOps.size() == static_cast<std::size_t>(Op::comm_resume) + 1);

constexpr std::string_view kUnnamedType = "type";
constexpr std::size_t kCommDigits = 16;

template <typename Value>
std::string_view lookup(Names names, Value value, std::string_view otherwise = {}) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : otherwise;
}

template <typename Value>
std::optional<Value> find(Names names, std::string_view text) {
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (equal_ignoring_case(names[index], text)) {
      return static_cast<Value>(index);
    }
  }
  return std::nullopt;
}

// Not std::tolower, which follows the job's locale.
char lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

}  // namespace

std::string_view name_of(Kind kind) {
  return lookup(kKinds, kind);
}

std::string_view name_of(Op op) {
  return lookup(kOps, op_of_row(op), "Other");
}

std::string_view name_of(RedOp redop) {
  return lookup(kRedOps, redop, "invalid");
}

std::string_view name_of(Timing timing) {
  return lookup(kTimings, timing);
}

std::string_view name_of(JoinedBy joined_by) {
  return lookup(kJoiners, joined_by);
}

std::string_view name_of(Status status) {
  return lookup(kStatuses, status, "unknown");
}

std::string name_of(DataType type) {
  const std::string_view name = lookup(kDataTypes, type);
  if (name.empty()) {
    return std::string(kUnnamedType) + std::to_string(static_cast<int>(type));
  }
  return std::string(name);
}

std::string name_of_flags(Flags flags) {
  std::string joined;
  for (std::size_t bit = 0; bit < kFlags.size(); ++bit) {
    if ((flags & (1U << bit)) != 0) {
      joined += joined.empty() ? "" : "+";
      joined += kFlags[bit];
    }
  }
  return joined;
}

std::string name_of_comm(CommId id) {
  const std::string digits = to_hex(id);
  std::string name(1 + kCommDigits - digits.size(), '0');
  name.front() = 'c';
  return name + digits;
}

std::string name_of_result(int result) {
  const std::string_view name = lookup(kResults, result);
  return name.empty() ? "ncclResult" + std::to_string(result) : std::string(name);
}

std::optional<Kind> parse_kind(std::string_view text) {
  return find<Kind>(kKinds, text);
}

std::optional<Op> parse_op(std::string_view text) {
  return find<Op>(kOps, text);
}

std::optional<RedOp> parse_redop(std::string_view text) {
  return find<RedOp>(kRedOps, text);
}

std::optional<Timing> parse_timing(std::string_view text) {
  return find<Timing>(kTimings, text);
}

std::optional<JoinedBy> parse_joined_by(std::string_view text) {
  return find<JoinedBy>(kJoiners, text);
}

std::optional<Status> parse_status(std::string_view text) {
  return find<Status>(kStatuses, text);
}

std::optional<DataType> parse_data_type(std::string_view text) {
  if (!equal_ignoring_case(text.substr(0, kUnnamedType.size()), kUnnamedType)) {
    return find<DataType>(kDataTypes, text);
  }
  const auto number = parse_integer<std::int32_t>(text.substr(kUnnamedType.size()));
  return number ? std::optional(static_cast<DataType>(*number)) : std::nullopt;
}

std::optional<CommId> parse_comm(std::string_view text) {
  if (text.size() != 1 + kCommDigits || lower(text.front()) != 'c') {
    return std::nullopt;
  }
  return parse_integer<CommId>(text.substr(1), 16);
}

Flags parse_flags(std::string_view text) {
  Flags flags = 0;
  while (!text.empty()) {
    const std::size_t length = std::min(text.find('+'), text.size());
    if (const auto bit = find<unsigned>(kFlags, text.substr(0, length))) {
      flags |= 1U << *bit;
    }
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return flags;
}

bool equal_ignoring_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right,
                            [](char one, char other) { return lower(one) == lower(other); });
}

std::string_view version() {
  return NCCLTAP_VERSION;
}

}  // namespace nccltap
