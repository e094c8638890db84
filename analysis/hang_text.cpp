#include "analysis/hang_text.h"

#include <array>
#include <cstddef>
#include <map>
#include <string_view>

#include "analysis/arithmetic.h"
#include "analysis/naming.h"
#include "analysis/wording.h"

namespace nccltap::analysis {
namespace {

constexpr auto kRoles = std::to_array<std::string_view>(
    {"finished it", "entered", "entered, or has it queued", "called it", "inside the call",
     "has it queued", "never called it", "not known", "no file"});
static_assert(kRoles.size() == static_cast<std::size_t>(Presence::no_file) + 1);

std::string_view outcome_text(Status status) {
  switch (status) {
    case Status::ok:
      return "which ended";
    case Status::error:
      return "which failed";
    case Status::aborted:
      return "which was aborted";
    case Status::calling:
      return "which has not returned";
    case Status::queued:
    case Status::running:
      return "which has not ended";
    case Status::captured:
      return "captured into a graph";
    default:
      return "whose end was not seen";
  }
}

void add_to_party(const Attendee& attendee, int global, Party& party) {
  party.ranks.push_back(global);
  const bool made_the_call =
      attendee.presence != Presence::never_called && attendee.presence != Presence::unsure;
  if (attendee.call != nullptr) {
    party.calls.push_back({.rank = attendee.rank, .id = attendee.call->id});
  } else if (attendee.own && made_the_call) {
    party.calls.push_back(*attendee.own);
  }
}

}  // namespace

std::vector<int> globals_of(const Layout& layout, std::span<const int> ranks) {
  std::vector<int> globals;
  globals.reserve(ranks.size());
  for (const int rank : ranks) {
    globals.push_back(layout.ranks[rank].global);
  }
  sort_unique(globals);
  return globals;
}

std::string blockage_text(const Layout& layout, const Blockage& blockage) {
  std::string text = operation_text(layout, *blockage.call);
  if (blockage.group != kNobody) {
    text += blockage.call->kind == Kind::setup ? " of " : " on ";
    text += comm_text(layout, layout.groups[blockage.group]);
  }
  return text;
}

Finding begin_hang(const Study& study, const Blockage& blockage) {
  const Layout& layout = study.layout;
  Finding finding{.kind = FindingKind::hang,
                  .seq = blockage.call->seq,
                  .op = blockage.call->name,
                  .time_ns = blockage.since_ns,
                  .measures = {{"waited_ns", blockage.waited}}};
  if (blockage.group != kNobody) {
    finding.comm = layout.groups[blockage.group].id;
  }
  std::map<Presence, Party> by_presence;
  for (const Attendee& attendee : blockage.attendees) {
    if (attendee.global) {
      add_to_party(attendee, *attendee.global, by_presence[attendee.presence]);
    }
  }
  for (auto& [presence, party] : by_presence) {
    party.role = kRoles[static_cast<std::size_t>(presence)];
    sort_unique(party.ranks);
    finding.parties.push_back(std::move(party));
  }

  const std::vector<int> waiters = globals_of(layout, blockage.waiters);
  const std::string length = blockage.waited > 0 ? ' ' + duration_text(blockage.waited) : "";
  finding.summary = (blockage.abandoned ? "The job broke off in " : "The job hangs in ") +
                    blockage_text(layout, blockage);
  if (waiters.empty()) {
    finding.summary += ", unfinished for" + (length.empty() ? " a while" : length);
  } else {
    finding.summary += ", where " + ranks_text(waiters) + " waited" + length;
  }
  finding.summary += blockage.aborted ? " until it was aborted." : ".";
  return finding;
}

std::string last_seen_text(const Study& study, int rank) {
  const Layout& layout = study.layout;
  const RankScan& scanned = study.scan.ranks[rank];
  // The oldest unfinished call is where the GPU is, however far the host ran on.
  const KeptCall* call = scanned.last_call ? &*scanned.last_call : nullptr;
  if (!scanned.open_calls.empty()) {
    call = &scanned.open_calls.front();
  }
  if (call == nullptr) {
    return "with no call on record";
  }
  std::string text = "last seen in " + operation_text(layout, *call);
  if (call->seat != kNobody) {
    text += " on " + comm_text(layout, layout.group_of(call->seat));
  }
  return text + ", " + std::string(outcome_text(call->status));
}

std::string conduct_text(Cause cause, std::span<const int> ranks) {
  switch (cause) {
    case Cause::queued_behind_gpu_work:
      return agree(ranks, "has", "have") + " not reached it: earlier work on the GPU has not ended";
    case Cause::stuck_in_call:
      return agree(ranks, "is", "are") + " stuck inside an NCCL call on the host";
    case Cause::stuck_in_init:
      return "never joined it";
    case Cause::died:
      return "died: " + agree(ranks, "its record ends", "their records end") +
             " when the wait began";
    case Cause::exited:
      return "exited without getting through it";
    case Cause::no_file:
      return "left no file, and nothing else explains the hang";
    case Cause::unmatched_transfer:
      return "never called the matching send or receive";
    case Cause::never_called:
      return "never called it";
    default:
      return "did not get through it";
  }
}

std::string doubt_text(const Study& study, const Endings& endings, const Blockage& blockage) {
  std::map<std::string_view, std::vector<int>> by_reason;
  for (const Attendee& attendee : blockage.attendees) {
    if (attendee.presence != Presence::unsure || attendee.rank == kNobody) {
      continue;
    }
    const RankScan& rank = study.scan.ranks[attendee.rank];
    std::string_view reason = "may lack calls";
    if (endings.of(attendee.rank).is_cut) {
      reason = "is stale or cut";
    } else if (rank.was_filtered) {
      reason = "has rows missing";
    } else if (has_unseen_replays(rank)) {
      reason = "lacks the replays of CUDA graphs";
    } else if (rank.paused_until_ns) {
      reason = "was paused";
    }
    by_reason[reason].push_back(attendee.rank);
  }
  std::vector<std::string> clauses;
  clauses.reserve(by_reason.size());
  for (const auto& [reason, ranks] : by_reason) {
    clauses.push_back("the record of " + ranks_text(globals_of(study.layout, ranks)) + ' ' +
                      std::string(reason));
  }
  return clauses.empty() ? "not all of its members are known" : list_text(clauses);
}

std::string hang_advice(Cause cause, bool job_has_ended) {
  // A process that has ended has no stack to take.
  const std::string look = job_has_ended
                               ? "Read the end of that rank's log"
                               : "Take a stack of that rank (py-spy dump), or read its log";
  switch (cause) {
    case Cause::queued_behind_gpu_work:
      return std::string(job_has_ended ? "Look at the kernels that it launches before that call"
                                       : "Look for a kernel that does not end on that GPU, with "
                                         "cuda-gdb or nvidia-smi") +
             ", and for Xid messages in its host's kernel log.";
    case Cause::stuck_in_call:
      return std::string(job_has_ended ? "Run again"
                                       : "Take a native stack of that process (py-spy dump "
                                         "--native, or gdb), and run") +
             " with NCCL_DEBUG=INFO to see what NCCL was setting up.";
    case Cause::all_entered:
      return "No rank is late, so suspect the network or a GPU: check the links and the kernel "
             "logs "
             "of the hosts in that communicator, and run with NCCL_DEBUG=INFO.";
    case Cause::stuck_in_init:
      return "Check that every rank started and reached this point, and that all can reach each "
             "other: see NCCL_SOCKET_IFNAME, the firewall and NCCL_DEBUG=INFO.";
    case Cause::died:
      return "Read that rank's log for an error, and its host's kernel log for an out-of-memory "
             "kill or an Xid.";
    case Cause::exited:
      return "That rank left its loop early: look for an exception in its log, or for ranks with "
             "different numbers of batches.";
    case Cause::no_file:
      return "If that rank's file is on another host, gather it and run this again. Otherwise "
             "check "
             "that the rank started, and that its host is up.";
    case Cause::deadlock:
      return "Make all ranks issue these operations in the same order, or put them in one group.";
    case Cause::extra_call:
      return "Look for a call that only some ranks make, such as a final metric or barrier, and "
             "for ranks with different numbers of batches.";
    case Cause::different_ids:
      return "Give all ranks the same new id. After a restart, they must not read the last "
             "attempt's from the store or a file: put the attempt's number in its key.";
    case Cause::unmatched_transfer:
      return "Check that each send has its receive, with the same peer and communicator. " + look +
             '.';
    case Cause::never_called:
      return look + ": it " + (job_has_ended ? "was" : "is") +
             " outside NCCL, perhaps in data loading, a lock or an exception handler.";
    default:
      return job_has_ended
                 ? "Read the logs of the ranks that are not known to have entered it."
                 : "Take stacks (py-spy dump) of the ranks that are not known to have entered it.";
  }
}

}  // namespace nccltap::analysis
