#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "analysis/arguments.h"
#include "analysis/run/layout.h"
#include "analysis/run/row_times.h"
#include "analysis/tables/operation_table.h"

namespace nccltap::analysis {

enum class EntryKind : std::uint8_t { collective, all_to_all, transfer };

// What is true of an entry, or of all or any of an operation's members.
struct Traits {
  bool timed : 1 = false;
  bool has_duration : 1 = false;
  bool has_host_times : 1 = false;
  // The first collective or all-to-all of its launch on this endpoint.
  bool is_sync_point : 1 = false;
  // It shares its launch with other operations.
  bool fused : 1 = false;
  bool first_use : 1 = false;
  // It belongs to the job's first step, in which ranks compile and tune at their own pace.
  bool warming_up : 1 = false;
  bool polled : 1 = false;
  // Its times are those of a graph's whole replay, which show when it came, but no transfer.
  bool in_replay : 1 = false;
  std::uint16_t unused : 7 = 0;
};

// One member's part in an operation: what the second pass keeps of a row until the other members
// have been read. Times are nanoseconds since the run's start on the aligned clock.
struct Entry {
  PackedArguments arguments;
  EntryKind kind = EntryKind::collective;
  Traits traits;

  std::int64_t seq = 0;
  // Where its rows are among the source's. Only an all-to-all has several.
  std::int64_t first_row = 0;
  // Its launch's place among the rank's.
  std::int64_t launch = 0;
  // Null for an all-to-all.
  OperationTally* tally = nullptr;

  // When it was called, or 0.
  double called = 0;
  // These three are set if `timed`, and mean what they do in GpuSpan. But a launch arrives no
  // sooner than its communicator's previous one ends.
  double start = 0;
  double arrival = 0;
  double end = 0;
  float uncertainty = 0;
  // The row's part of its launch, from 0 to 1.
  float share = 1;
  float bytes = 0;

  int endpoint = 0;
  int peer_endpoint = kNobody;
  int rows = 1;
  int replay = 0;

  [[nodiscard]] double length() const { return end - arrival; }
  [[nodiscard]] bool needs_everyone() const {
    return kind == EntryKind::all_to_all || needs_all_members(arguments.op());
  }
};

// One operation, as its members saw it.
struct Match {
  int group = 0;
  // In the communicator's order; for a transfer, the sender and then the receiver.
  std::span<Entry> members;
  // No member that has a file is absent.
  bool whole = false;
  Traits of_all;
  Traits of_any;

  [[nodiscard]] static Match of(int group, std::span<Entry> members, bool whole) {
    std::uint16_t all = 0xffff;
    std::uint16_t any = 0;
    for (const Entry& member : members) {
      all &= std::bit_cast<std::uint16_t>(member.traits);
      any |= std::bit_cast<std::uint16_t>(member.traits);
    }
    return {.group = group,
            .members = members,
            .whole = whole,
            .of_all = std::bit_cast<Traits>(all),
            .of_any = std::bit_cast<Traits>(any)};
  }
};

}  // namespace nccltap::analysis
