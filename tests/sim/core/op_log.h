// The log's records of NCCL operations, which are written again whenever their state changes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/clock.h"
#include "core/json_line.h"

namespace gpusim {

enum class OpState {
  calling,
  queued,
  running,
  done,
  aborted,
  captured,
  skipped,
  rejected,
  discarded
};

struct OpMember {
  std::uint64_t comm = 0;
  int rank = 0;
  int size = 0;
  int global_rank = 0;
  int device = 0;
};

// The model knows some of these ahead of time. They are logged once they have passed.
struct OpTimes {
  Time called = kNever;
  Time enqueued = kNever;
  Time head = kNever;
  Time start = kNever;
  Time arrived = kNever;
  Time end = kNever;
  Time launch_end = kNever;

  bool operator==(const OpTimes&) const = default;
};

// Holds copies of all text, because the NCCL library that made it may be unloaded.
struct OpRecord {
  std::int64_t id = 0;
  std::optional<OpMember> member;
  std::string library;
  std::string op;
  std::size_t count = 0;
  std::string dtype;
  std::string redop;
  std::optional<int> root;
  std::optional<int> peer;
  std::uintptr_t stream = 0;
  int thread = 0;
  std::int64_t group = 0;
  std::optional<std::int64_t> launch;
  int replay = 0;
  std::string algo;
  std::string proto;
  OpState state = OpState::calling;  // `queued` becomes `running` and `done` as the times pass.
  bool aborted = false;
  OpTimes times;

  bool watched = false;
  std::optional<std::pair<OpState, OpTimes>> last_written;
};

using OpRecordPtr = std::shared_ptr<OpRecord>;

// Gives a copy of `fields` the next id, and puts it in the log.
OpRecordPtr add_op(const OpRecord& fields);
// Call this after changing a record, which may be null.
void op_changed(const OpRecordPtr& record);

// A record at one moment, with its times on the Unix clock.
struct OpSnapshot {
  OpRecord record;

  JsonLine line() const;
};

std::vector<OpSnapshot> take_changed_ops();
void forget_ops_after_fork();

}  // namespace gpusim
