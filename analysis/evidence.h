#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "analysis/arguments.h"
#include "model/vocabulary.h"

// What a finding rests on, as data. report/sentences puts it into words. Ranks are global, and
// ascending.
namespace nccltap::analysis {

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
  // Or the ranks replay different captures.
  graph,
  // Of a straggler or an incident.
  cpu_late,
  gpu_busy,
  inside_call,
  // Of a slow group.
  slow_transfer,
  // Of an error.
  nccl_error,
};

// What a communicator is called. The first of the three that is set counts; with none, its ranks
// do.
struct CommLabel {
  std::string own_name;
  bool is_world = false;
  // It is all the ranks of that stage of a pipeline.
  std::optional<int> stage;
  // From 2, for each further one that would be called the same, and has the same ranks.
  int twin = 1;
};

struct CommMention {
  CommId id = 0;
  CommLabel label;
  // Those that were found.
  std::vector<int> ranks;
  // Set only where some were not.
  std::optional<int> size;
};

struct CallMention {
  std::string name;
  Kind kind = Kind::coll;
  Op op = Op::other;
  Status status = Status::ok;
  bool is_barrier = false;
  // As its own communicator counts, also in a pool.
  std::optional<std::int64_t> seq;
  std::optional<std::int64_t> replay;
  std::optional<std::int64_t> bytes;
  // In the communicator, and in the job.
  std::optional<int> peer;
  std::optional<int> peer_rank;
  std::optional<CommMention> comm;
};

struct ExitCause {
  std::optional<int> status;
  std::optional<int> signal;

  bool operator==(const ExitCause&) const = default;
};

// A rank's oldest unfinished call, or else its last. Empty if it made none.
struct LastSeen {
  std::optional<CallMention> call;
};

// Ranks that wait in an operation.
struct OpenWait {
  CallMention call;
  std::vector<int> ranks;
  double waited_ns = 0;
};

// Why a hang is as it is.
namespace hang {

struct AfterMismatch {
  std::int64_t seq = 0;
};

// Ranks that others wait for, and that wait for nobody.
struct Absence {
  struct Absentees {
    Cause cause = Cause::unknown;
    std::vector<int> ranks;
    // They are absent from another operation than the one shown.
    bool is_elsewhere = false;
  };

  std::vector<Absentees> absentees;
  // Where one rank is at fault: how it ended, if that is the cause, and where it was.
  ExitCause exit;
  LastSeen last_seen;
  // Absent too, but their records end early.
  std::vector<int> silent;
};

// The finding's ranks made it. Where it has none, the record cannot tell who is wrong.
struct ExtraCall {
  std::vector<int> finished;
};

// The finding's ranks, if any, use an earlier attempt's id.
struct DifferentIds {
  std::vector<int> others;
};

struct Cycle {
  // Of the first few ranks of Finding::cycle.
  std::vector<CallMention> calls;
  bool has_unmatched_transfer = false;
  bool all_are_at_fault = false;
};

struct NoFile {
  enum class Meaning : std::uint8_t { others_damaged, never_joined, at_fault, most_missing };

  Meaning meaning = Meaning::at_fault;
  std::vector<int> ranks;
};

// It is not known whether some members made the call.
struct Doubt {
  enum class Reason : std::uint8_t { filtered, cut, unseen_replays, lost_calls, paused };

  std::map<Reason, std::vector<int>> ranks;
};

enum class AllCalled : std::uint8_t {
  queued,
  not_connecting,
  reused_id,
  perhaps_queued,
  in_replay,
  // An uneven all-to-all, whose splits are not on record.
  with_unknown_splits,
  entered
};

}  // namespace hang

struct HangEvidence {
  OpenWait wait;
  // The job ended before the wait had lasted long.
  bool broke_off = false;
  bool was_aborted = false;
  bool job_has_ended = false;
  std::variant<hang::AfterMismatch, hang::Absence, hang::ExtraCall, hang::DifferentIds, hang::Cycle,
               hang::NoFile, hang::Doubt, hang::AllCalled>
      reason;
};

// A hang whose blame lies in earlier calls that were not read.
struct UnreadHistory {};

// Its sides are the finding's parties.
struct MismatchEvidence {
  CommMention comm;
  std::int64_t seq = 0;
  bool is_transfer = false;
  // 0 for an eager call.
  std::int64_t replay = 0;
  // The party that is right, if that can be told and it is listed.
  std::optional<std::size_t> right_party;
};

// At one turn on a communicator, its ranks ran calls of different captures. A side is a party.
struct GraphsEvidence {
  CommMention comm;
  std::vector<CallMention> calls;
};

// Elements of an uneven all-to-all.
struct SplitTotals {
  std::int64_t sent = 0;
  std::int64_t expected = 0;
};

struct SplitsEvidence {
  CommMention comm;
  std::int64_t seq = 0;
  SplitTotals totals;
};

// Of the first call that failed. The ranks that got the result are the finding's first party.
struct ErrorEvidence {
  std::string result;
  std::string text;
  Arguments arguments;
  std::optional<CommMention> comm;
  int first_rank = 0;
  std::int64_t calls = 0;
  bool follows_another_fault = false;
  // If the finding's ranks had stopped just before: how, as far as they ended alike.
  std::optional<ExitCause> gone_peers;
};

// Whether NCCL gives that result for a call that the program got wrong.
[[nodiscard]] inline bool is_refusal(std::string_view result) {
  return result == "ncclInvalidArgument" || result == "ncclInvalidUsage";
}

// The ranks that ended so are the finding's first party.
struct ExitEvidence {
  ExitCause exit;
};

// What each step would win if something were mended, and the part of the step that this is.
struct Cost {
  double ns = 0;
  double share = 0;
};

// What a cost is, where the record cannot give it exactly.
enum class Bound : std::uint8_t { none, lower, upper };

// A rank's own cost, and the communicator of the launch that it delayed the most.
struct Lateness {
  CommMention comm;
  double share = 0;
};

// Of the worst of the finding's ranks.
struct StragglerEvidence {
  Lateness lateness;
  // The cost of all of the finding's ranks together, and the mean step that it is a part of.
  double delay_ns = 0;
  double period_ns = 0;
  // Which side of the true cost that is on, where the input does not say what waited for what.
  Bound bound = Bound::none;
  // Otherwise the job has no steps, and these are means from one launch to the next.
  bool period_is_step = false;
  // Above 1 if the delay comes only once in so many steps, and what it then costs each time.
  std::int64_t every = 1;
  double each_ns = 0;
  // Since the run's start, if it did not last throughout.
  std::optional<std::pair<double, double>> from_and_until_ns;
};

// Each of an incident's parties is one of these, the longest first.
struct Holdup {
  double length_ns = 0;
  double since_start_ns = 0;
  Op before_op = Op::other;
  std::int64_t before_seq = 0;
  CommMention comm;
};

struct IncidentEvidence {};

struct SlowGroupEvidence {
  CommMention comm;
  std::int64_t bytes = 0;
  double transfer_ns = 0;
  double siblings_transfer_ns = 0;
  bool spans_hosts = false;
};

struct SlowdownEvidence {
  // The finding's ranks are those whose work it is, or the members of the communicator.
  enum class Into : std::uint8_t { unknown, ranks_work, everyones_work, transfers };

  Into into = Into::unknown;
  // The first slow step, and when it began.
  std::int64_t step = 0;
  double since_start_ns = 0;
  // The mean step.
  double before_ns = 0;
  double after_ns = 0;
  // For transfers.
  std::optional<CommMention> comm;
};

struct SettingValue {
  std::string name;
  // Empty where it was not set.
  std::string value;
};

struct NcclResult {
  std::string name;
};

using Evidence = std::variant<UnreadHistory, HangEvidence, MismatchEvidence, GraphsEvidence,
                              SplitsEvidence, ErrorEvidence, ExitEvidence, StragglerEvidence,
                              IncidentEvidence, SlowGroupEvidence, SlowdownEvidence>;

using PartyDetail = std::variant<std::monostate, LastSeen, Arguments, SplitTotals, NcclResult,
                                 Lateness, Holdup, SettingValue>;

}  // namespace nccltap::analysis
