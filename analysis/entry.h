#pragma once

#include <cstdint>
#include <span>

#include "analysis/call_text.h"
#include "analysis/layout.h"
#include "analysis/operation_table.h"
#include "analysis/row_times.h"

namespace nccltap::analysis {

enum class EntryKind : std::uint8_t { collective, all_to_all, transfer };

// One member's part in an operation: what the second pass keeps of a row until the other members
// have been read. Times are nanoseconds since the run's start on the aligned clock.
struct Entry {
  std::int64_t seq = 0;
  std::int64_t replay = 0;
  // Where its rows are among the source's. Only an all-to-all has several.
  std::int64_t first_row = 0;
  // Null for an all-to-all.
  OperationTally* tally = nullptr;
  Arguments arguments;

  // When it was called, or 0.
  double called = 0;
  // These three are set if `timed`, and mean what they do in GpuSpan.
  double start = 0;
  double arrival = 0;
  double end = 0;
  // Since the rank's previous meeting on this communicator: the time it spent outside NCCL
  // operations, if `own_is_known`; how far polling may have put that off; its time in NCCL calls.
  double own = 0;
  float doubt = 0;
  float in_calls = 0;
  // How long the launch lay on the stream before it arrived, if `has_host_times`.
  float queued = 0;
  float uncertainty = 0;
  // The row's part of its launch, from 0 to 1.
  float share = 1;
  float bytes = 0;

  int seat = 0;
  int peer_seat = kNobody;
  int rows = 1;
  // Its launch's place among those of one step on this seat.
  int slot = 0;
  EntryKind kind = EntryKind::collective;
  bool timed = false;
  bool has_duration = false;
  bool has_host_times = false;
  bool own_is_known = false;
  // The first collective or all-to-all of its launch on this seat.
  bool is_meeting = false;
  // The rank's previous launch was a meeting here that no member can leave early.
  bool follows_meeting = false;
  // The rank's record has a gap since its previous meeting here.
  bool follows_gap = false;
  // It shares its launch with other operations.
  bool fused = false;
  bool first_use = false;
  // It belongs to the job's first step, in which ranks compile and tune at their own pace.
  bool warming_up = false;
  bool polled = false;

  [[nodiscard]] double length() const { return end - arrival; }
  [[nodiscard]] bool needs_everyone() const {
    return kind == EntryKind::all_to_all || needs_all_members(arguments.op);
  }
};

// One operation, as its members saw it.
struct Match {
  int group = 0;
  // In the communicator's order; for a transfer, the sender and then the receiver.
  std::span<Entry> members;
  // No member that has a file is absent.
  bool whole = false;
};

}  // namespace nccltap::analysis
