#include "report/sentences/hangs.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <variant>
#include <vector>

#include "report/sentences/naming.h"
#include "report/sentences/vendor_terms.h"
#include "report/sentences/whereabouts.h"
#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

using analysis::Cause;
using analysis::Finding;
using analysis::HangEvidence;
using analysis::Moment;

namespace hang = analysis::hang;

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

// "AllReduce #12 of 4 MiB on communicator tp (ranks 0-7)".
std::string stuck_call_text(const analysis::CallMention& call) {
  const char* const joint = call.kind == Kind::setup ? " of " : " on ";
  return operation_text(call) + (call.comm ? joint + comm_text(*call.comm) : "");
}

// Of its call in the finding's operation, or else of its oldest unfinished one.
const Site* call_site_of(const Finding& finding, int rank) {
  const Site* const site = site_of(finding, rank, Moment::call);
  return site != nullptr ? site : site_of(finding, rank, Moment::last_call);
}

std::string opening_of(const Finding& finding, const HangEvidence& evidence) {
  const analysis::OpenWait& wait = evidence.wait;
  const std::string length = wait.waited_ns > 0 ? ' ' + duration_text(wait.waited_ns) : "";
  std::string text = (evidence.broke_off ? "The job broke off in " : "The job hangs in ") +
                     stuck_call_text(wait.call);
  const Site* const site = wait.ranks.empty() ? nullptr : call_site_of(finding, wait.ranks.front());
  if (site != nullptr && std::ranges::all_of(wait.ranks, [&](int rank) {
        return call_site_of(finding, rank) == site;
      })) {
    text += ", called" + at_text(site);
  }
  if (wait.ranks.empty()) {
    text += ", unfinished for" + (length.empty() ? " a while" : length);
  } else {
    text += ", where " + ranks_text(wait.ranks) + " waited" + length;
  }
  return text + (evidence.was_aborted ? " until it was aborted." : ".");
}

// What the ranks did, as the rest of a sentence.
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

std::string reason_text(const Finding& /*finding*/, const hang::AfterMismatch& mismatch) {
  return " That follows from the mismatch at " + seq_text(mismatch.seq) +
         " on the same communicator.";
}

std::string reason_text(const Finding& finding, const hang::Absence& absence) {
  std::string text;
  for (const auto& [cause, ranks, is_elsewhere] : absence.absentees) {
    const std::string who = who_text(finding, ranks);
    text += is_elsewhere ? " Others wait in another operation, and " + who : ' ' + capitalised(who);
    text += ' ' + conduct_text(cause, ranks) + '.';
    if (const analysis::Whereabouts* const stall = stall_of(finding, ranks)) {
      text += ' ' + capitalised(ranks_text(stall->ranks)) + " stalled at " +
              stall->site.value_or(Site()).text() +
              (stall->waits_for_gpu ? ", waiting for the GPU." : ".");
    }
  }
  if (const std::string how = exit_text(absence.exit); !how.empty()) {
    text += " It ended with " + how + '.';
  }
  if (absence.last_seen.call) {
    const Site* const site =
        finding.ranks.empty() ? nullptr : call_site_of(finding, finding.ranks.front());
    text += " It was " + last_seen_text(absence.last_seen) +
            (site != nullptr ? ", called" + at_text(site) : "") + '.';
  }
  if (!absence.silent.empty()) {
    text += " The record of " + ranks_text(absence.silent) +
            " ends before that: unless it is a stale copy, look there first.";
  }
  return text;
}

std::string reason_text(const Finding& finding, const hang::ExtraCall& extra) {
  if (finding.ranks.empty()) {
    return " Either that is one call too many, or " + ranks_text(extra.finished) +
           " finished too early. The record cannot tell which.";
  }
  return ' ' + capitalised(who_text(finding, finding.ranks)) +
         " made one call too many: " + ranks_text(extra.finished) +
         " had finished in step with the rest of the job.";
}

std::string reason_text(const Finding& finding, const hang::DifferentIds& ids) {
  const std::string elsewhere = ranks_text(ids.others) + agree(ids.others, " is", " are") +
                                " making a communicator with another id.";
  if (finding.ranks.empty()) {
    return " Meanwhile " + elsewhere +
           " One id is stale, or they make two communicators in different orders.";
  }
  return ' ' + capitalised(who_text(finding, finding.ranks)) +
         agree(finding.ranks, " uses", " use") +
         " the stale communicator id of an earlier attempt, while " + elsewhere;
}

std::string reason_text(const Finding& finding, const hang::Cycle& cycle) {
  std::string text;
  for (std::size_t hop = 0; hop < cycle.calls.size(); ++hop) {
    text += (hop == 0 ? ": rank " : "; rank ") + std::to_string(finding.cycle[hop]) + " waits in " +
            stuck_call_text(cycle.calls[hop]) + at_text(call_site_of(finding, finding.cycle[hop])) +
            " for rank " + std::to_string(finding.cycle[(hop + 1) % finding.cycle.size()]);
  }
  text += finding.cycle.size() > cycle.calls.size() ? "; and so on." : ".";
  if (cycle.has_unmatched_transfer) {
    text += " That send or receive is unmatched.";
  }
  if (finding.ranks.empty()) {
    return text + " The record cannot tell which of them is wrong.";
  }
  return text + ' ' + capitalised(who_text(finding, finding.ranks)) +
         (cycle.all_are_at_fault ? " each wait before they make the call that the next one needs."
                                 : " left the order of calls that the others keep.");
}

std::string reason_text(const Finding& /*finding*/, const hang::NoFile& missing) {
  const std::string who = ranks_text(missing.ranks);
  switch (missing.meaning) {
    case hang::NoFile::Meaning::others_damaged:
      return " There is no usable file of " + who +
             ". Some files are damaged, so that does not show whose fault it is.";
    case hang::NoFile::Meaning::never_joined:
      return ' ' + capitalised(who) + " left no file, and so probably never called NCCL.";
    case hang::NoFile::Meaning::at_fault:
      return ' ' + capitalised(who) + ' ' + conduct_text(Cause::no_file, missing.ranks) + '.';
    case hang::NoFile::Meaning::most_missing:
      break;
  }
  return " Most ranks' files are missing, so there is not enough evidence to say whose fault it "
         "is.";
}

std::string reason_text(const Finding& /*finding*/, const hang::Doubt& doubt) {
  constexpr std::array kByReason{" has rows missing", " is stale or cut",
                                 " lacks the replays of CUDA graphs", " may lack calls",
                                 " was paused"};
  std::vector<std::string> clauses;
  clauses.reserve(doubt.ranks.size());
  for (const auto& [reason, ranks] : doubt.ranks) {
    clauses.push_back("the record of " + ranks_text(ranks) +
                      kByReason.at(static_cast<std::size_t>(reason)));
  }
  return " There is not enough evidence to say whose fault it is: " +
         (clauses.empty() ? "not all of its members are known" : list_text(clauses)) + '.';
}

std::string reason_text(const Finding& finding, hang::AllCalled state) {
  switch (state) {
    case hang::AllCalled::queued:
      return " No rank has reached it: on all that called it, earlier work on the GPU has not "
             "ended.";
    case hang::AllCalled::not_connecting:
      return " All its ranks have called it, but they do not connect.";
    case hang::AllCalled::reused_id:
      return " All its ranks have called it, but they do not connect. They use the communicator id "
             "of an earlier run.";
    case hang::AllCalled::perhaps_queued:
      return " All its ranks have called it. Its start was not watched, so one may still have it "
             "queued behind other GPU work.";
    case hang::AllCalled::in_replay:
      return " All its ranks have launched that replay, and it does not end. They may be at any "
             "of its calls or kernels" +
             if_kernel_timing_exists(finding.vendor, ": NCCL_TAP_TIMING=kernel shows which") + '.';
    case hang::AllCalled::with_unknown_splits:
    case hang::AllCalled::entered:
      break;
  }
  return " All its ranks have entered it, and it does not end.";
}

}  // namespace

std::string summary_of(const Finding& finding, const HangEvidence& hang) {
  const bool is_deadlock = std::holds_alternative<hang::Cycle>(hang.reason);
  return (is_deadlock ? "The job is deadlocked" : opening_of(finding, hang)) +
         std::visit([&](const auto& reason) { return reason_text(finding, reason); }, hang.reason);
}

std::string advice_of(const Finding& finding, const HangEvidence& hang) {
  if (std::holds_alternative<hang::AfterMismatch>(hang.reason)) {
    return "Fix the mismatch.";
  }
  if (const auto* const state = std::get_if<hang::AllCalled>(&hang.reason);
      state != nullptr && *state == hang::AllCalled::with_unknown_splits) {
    return "Check the splits first: what each rank sends to a peer must be what that peer expects "
           "from it. If they agree, check the links and the kernel logs of those hosts.";
  }
  const auto* const absence = std::get_if<hang::Absence>(&hang.reason);
  if (absence == nullptr) {
    return hang_advice(finding.cause, hang.job_has_ended, finding.vendor);
  }
  const auto& [cause, ranks, is_elsewhere] = absence->absentees.front();
  const analysis::Whereabouts* const stall = stall_of(finding, ranks);
  if (cause == Cause::never_called && stall != nullptr && stall->waits_for_gpu) {
    return hang_advice(Cause::queued_behind_gpu_work, hang.job_has_ended, finding.vendor);
  }
  if (cause == Cause::never_called && stall != nullptr) {
    return "Find what that line waits for, such as a data loader's workers, storage or a lock. If "
           "only some ranks should run it, the others must not call a collective meanwhile.";
  }
  std::string advice = hang_advice(cause, hang.job_has_ended, finding.vendor);
  if (absence->exit.status == 0 && finding.cause == Cause::exited) {
    advice +=
        " A rank that catches Ctrl-C or SIGTERM and exits looks the same, unless the job is "
        "started with `nccltap run`.";
  }
  return advice;
}

std::string last_seen_text(const analysis::LastSeen& seen) {
  if (!seen.call) {
    return "with no call on record";
  }
  return "last seen in " + operation_text(*seen.call) +
         (seen.call->comm ? " on " + comm_text(*seen.call->comm) : "") + ", " +
         std::string(outcome_text(seen.call->status));
}

std::string hang_advice(Cause cause, bool job_has_ended, Vendor vendor) {
  const VendorTerms& terms = terms_of(vendor);
  // A process that has ended has no stack to take.
  const std::string look = job_has_ended
                               ? "Read the end of that rank's log"
                               : "Take a stack of that rank (py-spy dump), or read its log";
  switch (cause) {
    case Cause::queued_behind_gpu_work:
      return (job_has_ended ? "Look at the kernels that it launches before that point"
                            : "Look for a kernel that does not end on that GPU, with " +
                                  terms.debugger + " or " + terms.monitor) +
             ", and for " + terms.fault_messages + " in its host's kernel log.";
    case Cause::stuck_in_call:
      return std::string(job_has_ended ? "Run again"
                                       : "Take a native stack of that process (py-spy dump "
                                         "--native, or gdb), and run") +
             " with NCCL_DEBUG=INFO to see what NCCL was setting up.";
    case Cause::all_entered:
      return "No rank is late, so suspect the network or a GPU: check the links and the kernel "
             "logs of the hosts in that communicator, and run with NCCL_DEBUG=INFO.";
    case Cause::stuck_in_init:
      return "Check that every rank started and reached this point, and that all can reach each "
             "other: see NCCL_SOCKET_IFNAME, the firewall and NCCL_DEBUG=INFO.";
    case Cause::died:
      return "Read that rank's log for an error, and its host's kernel log for an out-of-memory "
             "kill or " +
             terms.fault + '.';
    case Cause::exited:
      return "That rank left its loop early: look for an exception in its log, or for ranks with "
             "different numbers of batches.";
    case Cause::no_file:
      return "If that rank's file is on another host, gather it and run this again. Otherwise "
             "check that the rank started, and that its host is up.";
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

}  // namespace nccltap::report
