#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "importers/bytes/plain_data.h"
#include "importers/torch_terms.h"
#include "model/program_facts.h"
#include "model/row.h"

// One rank's Flight Recorder dump, as it was written.
namespace nccltap::importers {

// From pg_status, by DumpEntry::status_number. In ProcessGroupNCCL that is the number of whichever
// came last, a collective or a transfer, though the two are counted apart.
struct GroupProgress {
  std::int64_t enqueued = -1;
  std::int64_t completed = -1;
};

struct DumpGroup {
  TorchGroup group;
  // This rank's own number for it, by which pg_status is keyed.
  std::optional<std::int64_t> local_id;
  std::optional<GroupProgress> progress;
  // Dumps before PyTorch 2.3 name no groups, so only the default one is known to other ranks.
  bool is_shared = true;
  // False if only other ranks list this one as a member.
  bool is_listed = true;
  // Set once the siblings are known.
  CommId id = 0;
  std::optional<int> position;
};

// An all-to-all's tensors, where all have one type.
struct SplitDigests {
  // How many there are each way: one for each peer, or else a single one.
  std::size_t tensors = 0;
  // See flight_splits.h.
  std::uint64_t sent = 0;
  std::uint64_t expected = 0;
};

struct DumpEntry {
  // Into FlightDump::groups, and Process::communicators.
  std::uint32_t group = 0;
  Op op = Op::other;
  Kind kind = Kind::coll;
  // `queued` stands for PyTorch's `scheduled`.
  Status status = Status::queued;
  // The entry that follows the members of a batch, and alone shows its state.
  bool ends_batch = false;
  bool is_barrier = false;
  // Its stack shows that it was called alone, and not by batch_isend_irecv.
  bool is_unbatched = false;
  bool is_retired = false;
  bool start_was_watched = false;
  // It is no longer in the buffer, and pg_status shows that it completed.
  bool is_inferred = false;
  std::optional<int> peer;
  std::optional<int> batch_size;
  std::int64_t record_id = 0;
  // The group's counters after this call, from 1.
  std::int64_t collectives = 0;
  std::int64_t transfers = 0;
  std::int64_t status_number = 0;
  // 0 where unknown. The end is when PyTorch noticed it.
  std::int64_t created_ns = 0;
  std::int64_t completed_ns = 0;
  std::int64_t timeout_ns = 0;
  std::optional<std::int64_t> duration_ns;
  std::int64_t share_ns = 0;
  TensorSizes sizes;
  std::optional<SplitDigests> splits;
  // Into FlightDump::stacks.
  std::optional<std::int64_t> stack;
  // Set once the siblings are known.
  std::optional<std::int64_t> seq;
  std::int64_t launch = 0;
  bool splits_differ = false;

  void describe(const Process& process, Row& row) const;
};

struct FlightDump {
  std::filesystem::path file;
  int rank = 0;
  // Only the default group shows it.
  std::optional<int> world_size;
  std::string nccl_version;
  std::vector<DumpGroup> groups;
  // Of groups that could not be told by name.
  std::vector<GroupProgress> unplaced_progress;
  // Oldest first, without those of other backends.
  std::vector<DumpEntry> entries;
  Stacks stacks;
  // The backends of PyTorch 2.15 and later are recorded from outside. Each call then has its own
  // state, also in a batch, and pg_status counts collectives and transfers together, from 0.
  bool is_from_hooks = false;
  // No entry since the job's first was overwritten or left out.
  bool is_complete = false;
  // It was the dump that noticed an operation's end, so the watchdog had not yet.
  bool caught_an_end = false;
  // How many collectives were pending in it, if its peers have since completed them all.
  std::int64_t overtaken = 0;
  // Its peers completed a collective that needs it and that it does not hold: the rank went on.
  bool is_stale = false;
  // The latest time in it.
  std::optional<std::int64_t> latest_ns;
};

// Throws InputError if it is no dump of NCCL calls, if the recorder was off, or if its rank cannot
// be told.
[[nodiscard]] FlightDump interpret_dump(const PlainData& data);

// JSON or a pickle.
[[nodiscard]] FlightDump read_flight_dump(const std::filesystem::path& file);

}  // namespace nccltap::importers
