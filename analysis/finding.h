#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/vocabulary.h"

namespace nccltap::analysis {

// In order of urgency.
enum class FindingKind : std::uint8_t { mismatch, hang, error, straggler, slow_group, incident };

enum class Cause : std::uint8_t {
  // The evidence does not say, or the ranks at fault differ in it.
  unknown,
  // Of a hang.
  never_called,
  queued_behind_gpu_work,
  stuck_in_call,
  all_entered,
  stuck_in_init,
  died,
  exited,
  no_file,
  deadlock,
  unmatched_transfer,
  extra_call,
  different_ids,
  // Of a mismatch: the first argument that differs.
  op,
  count,
  dtype,
  redop,
  root,
  // Of a straggler or an incident.
  cpu_late,
  gpu_busy,
  inside_call,
  // Of a slow group.
  slow_transfer,
  // Of an error.
  nccl_error,
};

// One rank's own call in a finding's operation, by the numbers of the analysis's Layout.
struct PartyCall {
  int rank = 0;
  // Of its row. Where that is not known, the rest finds it.
  std::optional<std::int64_t> id;
  int seat = 0;
  Kind kind = Kind::coll;
  std::optional<std::int64_t> seq;
  // Of a transfer.
  Op op = Op::other;
  std::optional<int> peer;
};

enum class Moment : std::uint8_t {
  // The call in the finding's operation.
  call,
  // The oldest unfinished call, or else the last one.
  last_call,
  // The end of the record. It has no stack.
  end,
};

// Where in the program some ranks were.
struct Whereabouts {
  Moment moment = Moment::call;
  std::vector<int> ranks;
  // The path of the enclosing ranges. May be empty.
  std::string range;
  // A key of Result::stacks.
  std::optional<std::int64_t> stack;
};

// Ranks that share a part in a finding: those that entered, one side of a mismatch, and so on.
struct Party {
  // A few words, such as "entered" or "never called it".
  std::string role;
  std::vector<int> ranks;
  // Their arguments, or where they were last seen. May be empty.
  std::string detail;
  // For a mismatch: the first rank's preceding calls on the communicator, oldest first.
  std::vector<std::string> calls_before;
  // Of a hang or a mismatch, where the job has ranges or stacks. At most 16: the commonest.
  std::vector<Whereabouts> whereabouts;
  // What those are looked up by.
  std::vector<PartyCall> calls;
};

// The name's ending gives the unit: `_ns`, `_gbs`, `_share` (0 to 1), or else a plain number.
struct Measure {
  std::string name;
  double value = 0;
};

struct Finding {
  FindingKind kind = FindingKind::hang;
  Cause cause = Cause::unknown;
  // The global ranks at fault, ascending; for a slow group, its members. Empty where the evidence
  // shows the trouble but not whose fault it is.
  std::vector<int> ranks;
  // Of those ranks, where known.
  std::vector<std::string> hosts;
  std::optional<CommId> comm;
  std::optional<std::int64_t> seq;
  // Empty if it concerns no one operation.
  std::string op;
  // When it began, as Unix time on the aligned clock.
  std::optional<std::int64_t> time_ns;
  // Whole sentences. They hold host names and other text from the job.
  std::string summary;
  std::string advice;
  std::vector<Party> parties;
  std::vector<Measure> measures;
  // For a deadlock: each rank waits for the next, and the last for the first.
  std::vector<int> cycle;
};

enum class NoteKind : std::uint8_t {
  missing_ranks,
  dropped,
  paused,
  damage,
  graph_replays_unseen,
  untimed,
  sampled,
  least_lateness,
  clocks,
  unfinished,
  not_enough_evidence,
  settings_differ,
  unnamed_frames,
  left_out,
};

// What could not be concluded, and why. Never a fault of the job.
struct Note {
  NoteKind kind = NoteKind::not_enough_evidence;
  std::string text;
};

// The enumerators' own names.
[[nodiscard]] std::string_view name_of(FindingKind kind);
[[nodiscard]] std::string_view name_of(Cause cause);
[[nodiscard]] std::string_view name_of(NoteKind kind);
[[nodiscard]] std::string_view name_of(Moment moment);
// Keeps the model's overloads visible in this namespace.
using nccltap::name_of;

}  // namespace nccltap::analysis
