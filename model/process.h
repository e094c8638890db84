#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/vocabulary.h"

namespace nccltap {

// One rank's view of a communicator. A process that holds several ranks has one for each.
struct Communicator {
  CommId id = 0;
  std::string name;
  std::optional<int> rank;
  std::optional<int> size;
  std::optional<int> device;
  // Whose it is in the whole job.
  std::optional<int> global_rank;
  // The process has destroyed or aborted it.
  bool has_ended = false;
};

// Something true of a process, or of one of its GPUs: a `meta` row.
struct Fact {
  std::string name;
  std::string value;
  std::optional<int> device;
};

// Besides these, each NCCL_* and RCCL_* variable, and a few of the GPU's, are facts under their own
// names.
namespace fact {
inline constexpr std::string_view kVersion = "nccltap_version";
inline constexpr std::string_view kNcclVersion = "nccl_version";
inline constexpr std::string_view kNcclPath = "nccl_path";
inline constexpr std::string_view kDriverVersion = "driver_version";
inline constexpr std::string_view kDriverError = "driver_error";
inline constexpr std::string_view kGpu = "gpu";
// Only where it is not NVIDIA.
inline constexpr std::string_view kVendor = "gpu_vendor";
inline constexpr std::string_view kAmd = "AMD";
inline constexpr std::string_view kGpuBus = "gpu_bus_id";
inline constexpr std::string_view kGpuUuid = "gpu_uuid";
inline constexpr std::string_view kProgram = "program";
inline constexpr std::string_view kLauncher = "launcher";
// What the launcher calls this attempt at the job; equal on all of its ranks.
inline constexpr std::string_view kJob = "job";
// How it begins for Flight Recorder's dumps.
inline constexpr std::string_view kJobOfDumps = "dumps-";
inline constexpr std::string_view kLocalRank = "local_rank";
// The mode in force: events, poll, kernel or host.
inline constexpr std::string_view kTiming = "timing";
// The sparsest sampling in force at any time, as the N of one in N.
inline constexpr std::string_view kSample = "sample";
// How much was seen of the job's waits, and of its graphs: one of the three words below.
inline constexpr std::string_view kWaits = "waits";
inline constexpr std::string_view kGraphs = "graphs";
inline constexpr std::string_view kUnseen = "unseen";
inline constexpr std::string_view kSeen = "seen";
inline constexpr std::string_view kPartlySeen = "partly_seen";
// `ID`: a communicator whose creation was not seen. Its other ranks know it by other ids.
inline constexpr std::string_view kCommAdopted = "comm_adopted";
// `ID ID` and `ID PARENT SALT`: see CommAliases.
inline constexpr std::string_view kCommAlias = "comm_alias";
inline constexpr std::string_view kCommParent = "comm_parent";
// These may come many times: see program_facts.h.
inline constexpr std::string_view kRangeTotal = "range_total";
inline constexpr std::string_view kMemoryPeak = "memory_peak";
inline constexpr std::string_view kPause = "pause";
inline constexpr std::string_view kStack = "stack";
inline constexpr std::string_view kCodeFile = "code_file";
inline constexpr std::string_view kPythonFunction = "python_function";
inline constexpr std::string_view kStall = "stall";
// The release whose stacks are read; or else in words, the interpreter whose stacks are not.
inline constexpr std::string_view kPythonVersion = "python_version";
inline constexpr std::string_view kPythonUnread = "python_unread";
// Of Flight Recorder dumps: see dump_facts.h.
inline constexpr std::string_view kAssumedEnd = "assumed_end";
inline constexpr std::string_view kUnmatchedSplits = "unmatched_splits";
// Of a merged CSV: its `step` was found from the pattern of calls, and not marked by the job.
inline constexpr std::string_view kFoundSteps = "found_steps";
// These are fields of Process, and facts only in the CSV.
inline constexpr std::string_view kStart = "start_ns";
inline constexpr std::string_view kHeartbeat = "heartbeat_ns";
inline constexpr std::string_view kTimerHeartbeat = "timer_heartbeat_ns";
inline constexpr std::string_view kExited = "exited";
inline constexpr std::string_view kDropped = "dropped";
inline constexpr std::string_view kDamage = "damage";
}  // namespace fact

struct Process {
  std::string host;
  std::optional<std::int64_t> pid;
  // Unix time of its first NCCL call.
  std::optional<std::int64_t> start_ns;
  // The lowest, where it holds several.
  std::optional<int> rank;
  std::optional<int> world_size;
  // When it was last known to be alive, and when its timer last was.
  std::optional<std::int64_t> heartbeat_ns;
  std::optional<std::int64_t> timer_heartbeat_ns;
  // Its exit handlers ran. False if it was killed or is still running.
  bool exited = false;
  // Calls that have no row: a full queue, the size cap, or damage.
  std::int64_t dropped = 0;
  // It is a table of all the process's calls, from which a user may have taken rows.
  bool may_be_filtered = false;
  // What could not be read, a sentence each.
  std::vector<std::string> damage;
  std::vector<Fact> facts;
  std::vector<Communicator> communicators;

  // The latest value under that name.
  [[nodiscard]] std::optional<std::string_view> find_fact(std::string_view name) const {
    std::optional<std::string_view> latest;
    for (const Fact& known : facts) {
      if (known.name == name) {
        latest = known.value;
      }
    }
    return latest;
  }
  [[nodiscard]] Vendor vendor() const {
    return find_fact(fact::kVendor) == fact::kAmd ? Vendor::amd : Vendor::nvidia;
  }
};

}  // namespace nccltap
