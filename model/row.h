#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>

#include "model/marks.h"
#include "model/process.h"
#include "model/python_frames.h"
#include "model/vocabulary.h"

namespace nccltap {

// The ids of the launches on other streams that a launch waited for.
class EarlierLaunches {
 public:
  static constexpr std::size_t kMost = 4;

  [[nodiscard]] std::span<const std::int64_t> ids() const { return {ids_.data(), size_}; }
  // False if there is no room.
  bool add(std::int64_t id) {
    if (size_ == kMost) {
      return false;
    }
    ids_[size_++] = id;
    return true;
  }

 private:
  std::array<std::int64_t, kMost> ids_{};
  std::size_t size_ = 0;
};

// What a launch waited for, and what waited for it.
struct Dependencies {
  std::optional<std::int64_t> fork_call_ns;
  std::optional<std::int64_t> fork_ns;
  std::optional<std::int64_t> join_call_ns;
  std::optional<std::int64_t> join_ns;
  std::optional<std::int64_t> sync_start_ns;
  std::optional<std::int64_t> sync_end_ns;
  // The part of that span which the host spent inside its waits.
  std::optional<std::int64_t> sync_dur_ns;
  EarlierLaunches after;
};

// One NCCL call, or one replay of a captured one: the CSV's columns, which docs/formats.md
// explains. Times are Unix nanoseconds on the process's own host.
struct Row {
  std::int64_t id = 0;
  // Points into Process::communicators. Null if the call named none, or none that exists.
  const Communicator* comm = nullptr;
  Kind kind = Kind::coll;
  Op op = Op::other;
  Status status = Status::ok;
  Timing timing = Timing::none;
  JoinedBy joined_by = JoinedBy::none;
  Flags flags = 0;
  std::optional<RedOp> redop;
  std::optional<DataType> dtype;
  std::optional<int> root;
  std::optional<int> peer;
  std::optional<int> launch_ops;
  std::optional<std::int64_t> seq;
  std::optional<std::int64_t> replay;
  std::optional<std::uint64_t> count;
  std::optional<std::int64_t> bytes;
  std::optional<std::uint64_t> stream;
  std::optional<std::int64_t> thread;
  std::optional<std::int64_t> launch;
  std::optional<std::int64_t> host_start_ns;
  std::optional<std::int64_t> host_dur_ns;
  std::optional<std::int64_t> launch_return_ns;
  std::optional<std::int64_t> gpu_start_ns;
  std::optional<std::int64_t> gpu_dur_ns;
  std::optional<std::int64_t> gpu_share_ns;
  std::optional<std::int64_t> exposed_ns;
  std::optional<std::int64_t> uncertainty_ns;
  std::optional<double> algbw_gbs;
  std::optional<double> busbw_gbs;
  std::optional<std::int64_t> step;
  // A key of Stacks::frames.
  std::optional<std::int64_t> stack;
  // These live until the source gives its next row. Most rows have no dependencies, and null.
  const Dependencies* dependencies = nullptr;
  std::string_view other_op;
  std::string_view info;
  std::string_view algo;
  std::string_view proto;
  std::string_view range;

  [[nodiscard]] bool is_uneven() const { return (flags & flag::kUneven) != 0; }
  [[nodiscard]] bool is_in_replay() const { return (flags & flag::kInReplay) != 0; }
  [[nodiscard]] std::string_view op_name() const {
    return other_op.empty() ? name_of(op) : other_op;
  }
};

[[nodiscard]] inline std::optional<int> global_rank_of(const Process& process, const Row& row) {
  return row.comm != nullptr && row.comm->global_rank ? row.comm->global_rank : process.rank;
}

// What one process did, in the order of its calls. A row that stayed open for very long may come
// later than its place. `meta` rows are not among them: they are the Process.
class RowSource {
 public:
  RowSource() = default;
  RowSource(const RowSource&) = delete;
  RowSource& operator=(const RowSource&) = delete;
  virtual ~RowSource() = default;

  // Complete before the first row.
  [[nodiscard]] virtual const Process& process() const = 0;
  // Valid until the next call; null after the last.
  [[nodiscard]] virtual const Row* next() = 0;
  virtual void rewind() = 0;

  // Each range, step and pause as it ends, and each reading of memory. Only journals have them.
  using MarkVisitor = std::function<void(const Mark&)>;
  virtual void for_each_mark(const MarkVisitor& /*visit*/) const {}
  // Only journals have these too.
  [[nodiscard]] virtual HostSamples samples() const { return {}; }
};

// A file that cannot be used. The message names it and the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace nccltap
