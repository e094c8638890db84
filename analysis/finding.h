#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/evidence.h"
#include "analysis/health_evidence.h"
#include "analysis/whereabouts.h"
#include "model/vocabulary.h"

namespace nccltap::analysis {

// In order of urgency.
enum class FindingKind : std::uint8_t {
  mismatch,
  hang,
  error,
  straggler,
  slow_group,
  slowdown,
  incident
};

// What a script should do about a finding.
enum class Action : std::uint8_t { fix_code, restart, exclude_hosts, investigate };

// One rank's own call in a finding's operation, by the numbers of the analysis's Layout.
struct PartyCall {
  int rank = 0;
  // Of its row. Where that is not known, the rest finds it.
  std::optional<std::int64_t> id;
  int endpoint = 0;
  Kind kind = Kind::coll;
  std::optional<std::int64_t> seq;
  // Of a transfer.
  Op op = Op::other;
  std::optional<int> peer;
};

enum class Role : std::uint8_t {
  // In a hang.
  finished,
  entered,
  perhaps_entered,
  called_it,
  calling,
  queued,
  never_called,
  unsure,
  no_file,
  at_fault,
  waiting,
  // In a mismatch.
  called,
  differs,
  // In the other kinds.
  failed,
  late,
  paused,
  setting_differs,
};

struct NumberedCall {
  std::int64_t seq = 0;
  Arguments arguments;
};

// Ranks that share a part in a finding: those that entered, one side of a mismatch, and so on.
struct Party {
  Role role = Role::at_fault;
  std::vector<int> ranks;
  PartyDetail detail;
  // For a mismatch: the first rank's preceding calls on the communicator, oldest first.
  std::vector<NumberedCall> calls_before;
  // Where the job has ranges or stacks. By moment, and of each at most 16: the commonest.
  std::vector<Whereabouts> whereabouts;
  // What those are looked up by.
  std::vector<PartyCall> calls;
};

// The name's ending gives the unit: `_ns`, `_gbs`, `_share` (0 to 1), or else a plain number.
struct Measure {
  std::string name;
  double value = 0;
};

struct RankLocation {
  // Empty where unknown.
  std::string host;
  std::optional<int> device;
};

struct Finding {
  FindingKind kind = FindingKind::hang;
  Cause cause = Cause::unknown;
  // The global ranks at fault, ascending; for a slow group, its members. Empty where the evidence
  // shows the trouble but not whose fault it is.
  std::vector<int> ranks;
  // Of those ranks, where known.
  std::vector<std::string> hosts;
  Action action = Action::investigate;
  // Only those with evidence against the machine itself.
  std::vector<std::string> exclude_hosts;
  // What the machines showed at its time and place, the weightiest first.
  std::vector<HealthEvidence> health;
  std::optional<CommId> comm;
  std::optional<std::int64_t> seq;
  // As PyTorch's watchdog counts, where that is known.
  std::optional<std::int64_t> watchdog_seq;
  // Empty if it concerns no one operation.
  std::string op;
  // When it began, as Unix time on the aligned clock.
  std::optional<std::int64_t> time_ns;
  // Of the kinds that slow a job, where its steps could be replayed. It is over the steps for which
  // a straggler or a slowdown lasted, and over the whole run for an incident.
  std::optional<Cost> cost;
  Evidence evidence;
  std::vector<Party> parties;
  std::vector<Measure> measures;
  // For a deadlock: each rank waits for the next, and the last for the first.
  std::vector<int> cycle;
  // Of its own ranks and its parties', where they left a file.
  std::map<int, RankLocation> locations;
  // Its evidence mentions a pool of communicators, of which `comm` is the one concerned.
  bool is_in_pool = false;
  // Of the job's GPUs, whose tools the advice names.
  Vendor vendor = Vendor::nvidia;
};

// It is a hang that a mismatch among the findings explains.
[[nodiscard]] bool follows_from_mismatch(const Finding& finding);

// Whether samples show the code in which a late rank spent the time.
[[nodiscard]] bool has_slow_code(const Finding& finding);

// Otherwise it only slows the job.
[[nodiscard]] inline bool is_failure(const Finding& finding) {
  return finding.kind <= FindingKind::error;
}

// The enumerators' own names.
[[nodiscard]] std::string_view name_of(Action action);
[[nodiscard]] std::string_view name_of(Culprit culprit);
[[nodiscard]] std::string_view name_of(FindingKind kind);
[[nodiscard]] std::string_view name_of(Cause cause);
[[nodiscard]] std::string_view name_of(Moment moment);
// Keeps the model's overloads visible in this namespace.
using nccltap::name_of;

}  // namespace nccltap::analysis
