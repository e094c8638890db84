#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "importers/plain_data.h"
#include "importers/torch_terms.h"
#include "model/row.h"

// One rank's Flight Recorder dump, as it was written.
namespace nccltap::importers {

// From pg_status. It holds the number of whichever came last, a collective or a transfer, though
// the two are counted apart.
struct GroupProgress {
  std::int64_t enqueued = -1;
  std::int64_t completed = -1;
};

struct DumpGroup {
  ProcessGroup group;
  // This rank's own number for it, by which pg_status is keyed.
  std::optional<std::int64_t> local_id;
  std::optional<GroupProgress> progress;
  // Dumps before PyTorch 2.3 name no groups, so only the default one is known to other ranks.
  bool is_shared = true;
  // False if only other ranks list this one as a member.
  bool is_listed = true;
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
  // 0 where unknown.
  std::int64_t created_ns = 0;
  std::int64_t timeout_ns = 0;
  std::optional<std::int64_t> duration_ns;
  std::int64_t share_ns = 0;
  TensorSizes sizes;
  // Set once the siblings are known.
  std::optional<std::int64_t> seq;
  std::int64_t launch = 0;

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
  // No entry since the job's first was overwritten or left out.
  bool is_complete = false;
  // Its peers have since completed all that is pending in it.
  bool is_overtaken = false;
  // The latest time in it, and when the file was last changed.
  std::optional<std::int64_t> latest_ns;
  std::optional<std::int64_t> modified_ns;
};

// Throws InputError if it is no dump of NCCL calls, or if its rank cannot be told.
[[nodiscard]] FlightDump interpret_dump(const PlainData& data);

// JSON or a pickle.
[[nodiscard]] FlightDump read_flight_dump(const std::filesystem::path& file);

}  // namespace nccltap::importers
