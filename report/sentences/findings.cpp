#include "report/sentences/findings.h"

#include <array>
#include <variant>

#include "report/sentences/costs.h"
#include "report/sentences/hangs.h"
#include "report/sentences/health.h"
#include "report/sentences/naming.h"
#include "report/sentences/vendor_terms.h"
#include "report/sentences/whereabouts.h"
#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

using analysis::Cause;
using analysis::Finding;
using analysis::Party;

struct Wording {
  std::string summary;
  std::string advice;
};

std::string cause_sentence(Cause cause, bool chronic) {
  switch (cause) {
    case Cause::cpu_late:
      return chronic ? " The CPU calls NCCL late." : " The CPU called NCCL late.";
    case Cause::gpu_busy:
      return chronic ? " The CPU calls in time, but the GPU is still busy with earlier work."
                     : " The CPU called in time, but the GPU was still busy with earlier work.";
    case Cause::inside_call:
      return chronic ? " The time is lost on the host, inside the NCCL call."
                     : " The time was lost on the host, inside the NCCL call.";
    default:
      return {};
  }
}

constexpr const char* kAdviceOnSlowCode =
    "The other ranks wait for that code. Make it quicker there, or move it to a thread or process "
    "of its own.";

std::string straggler_advice(Cause cause, const VendorTerms& terms) {
  switch (cause) {
    case Cause::cpu_late:
      return "Look at the host side of that rank: data loading, garbage collection, logging, CPU "
             "affinity, or other processes. A profile of that rank shows where.";
    case Cause::gpu_busy:
      return "Check that GPU's clocks, temperature and other users with " + terms.monitor +
             ", and whether the rank gets more work, such as longer sequences or busier experts.";
    case Cause::inside_call:
      return "Run with NCCL_DEBUG=INFO to see whether it keeps making connections or registering "
             "buffers, and check that host for a starved CPU or a full launch queue.";
    default:
      return "Profile that rank beside one of its peers, and compare their steps.";
  }
}

std::string mismatch_advice(Cause cause, bool blames) {
  const std::string where = blames ? "Look at what the ranks at fault do differently there"
                                   : "Nothing shows which side is right. Compare their code paths";
  if (cause == Cause::op) {
    return where +
           ": a branch that depends on the rank or its data has probably skipped or added a "
           "call.";
  }
  return where +
         ": a tensor's shape or type, or a skipped call. NCCL does not check this, so the "
         "job may hang or its results be wrong.";
}

std::string exit_advice(const analysis::ExitCause& exit, Vendor vendor) {
  return exit.status && !exit.signal
             ? "Look for an exception or an error at the end of that rank's log."
             : hang_advice(Cause::died, true, vendor);
}

std::string error_advice(std::string_view result, const VendorTerms& terms) {
  if (analysis::is_refusal(result)) {
    return "The job passed NCCL something that it refuses: fix that call.";
  }
  if (result == "ncclRemoteError") {
    return "A peer went away or the network failed. Find the rank that ended first, and check the "
           "links of the hosts named.";
  }
  if (result == "ncclUnhandledCudaError") {
    return "A " + terms.runtime + " call failed inside " + terms.library +
           ". Look for an earlier " + terms.runtime +
           " error or a lack of memory on that rank, and for " + terms.fault_messages +
           " in its host's kernel log.";
  }
  return "Run with NCCL_DEBUG=WARN for NCCL's own account, and check the network interfaces, "
         "shared memory and limits of the hosts named.";
}

std::string moment_text(const analysis::Holdup& holdup) {
  const std::string op(holdup.before_op == Op::other ? "collective" : name_of(holdup.before_op));
  return duration_text(holdup.since_start_ns) + " into the run, before " + op + ' ' +
         seq_text(holdup.before_seq) + " on " + comm_text(holdup.comm);
}

Wording wording_of(const Finding& finding, const analysis::HangEvidence& hang) {
  return {summary_of(finding, hang), advice_of(finding, hang)};
}

Wording wording_of(const Finding& finding, analysis::UnreadHistory /*evidence*/) {
  return {finding.cause == Cause::deadlock
              ? "The job is deadlocked."
              : "The job hangs in " + finding.op + ", after its ranks disagreed on a call.",
          "Run nccltap report, which reads all the earlier calls that show whose fault it is."};
}

Wording wording_of(const Finding& finding, const analysis::MismatchEvidence& mismatch) {
  std::vector<std::string> sides;
  sides.reserve(finding.parties.size());
  for (const Party& party : finding.parties) {
    const bool is_right = sides.size() == mismatch.right_party;
    sides.push_back((is_right ? ranks_text(party.ranks) : who_text(finding, party.ranks)) +
                    " called " + detail_of(party) +
                    at_text(site_of(finding, party.ranks.front(), analysis::Moment::call)));
  }
  const std::string where =
      seq_text(mismatch.seq) +
      (mismatch.replay > 0 ? " (replay " + std::to_string(mismatch.replay) + ")" : "") + " on " +
      comm_text(mismatch.comm);
  const std::string opening = mismatch.is_transfer
                                  ? "The two ends of transfer " + where + " disagree in its size"
                                  : "Ranks disagree in the " + std::string(name_of(finding.cause)) +
                                        " of collective " + where;
  return {opening + ": " + list_text(sides) + '.',
          mismatch_advice(finding.cause, !finding.ranks.empty())};
}

Wording wording_of(const Finding& finding, const analysis::GraphsEvidence& graphs) {
  std::vector<std::string> sides;
  for (std::size_t side = 0; side < graphs.calls.size(); ++side) {
    const Party& party = finding.parties[side];
    sides.push_back((party.role == analysis::Role::differs ? who_text(finding, party.ranks)
                                                           : ranks_text(party.ranks)) +
                    " ran " + operation_text(graphs.calls[side]));
  }
  return {"Ranks disagree in which CUDA graph to replay on " + comm_text(graphs.comm) + ": " +
              list_text(sides) + '.',
          "All ranks must replay graphs from the same capture, in the same order. Look at how each "
          "chooses its graph, as by the size of its batch."};
}

Wording wording_of(const Finding& /*finding*/, const analysis::SplitsEvidence& splits) {
  const auto [sent, expected] = splits.totals;
  return {"Ranks disagree in the splits of AlltoAll " + seq_text(splits.seq) + " on " +
              comm_text(splits.comm) + ": " +
              (sent == expected ? "the totals agree, but some rank sends a peer another number of "
                                  "elements than that peer expects."
                                : "together they send " + std::to_string(sent) +
                                      " elements and expect " + std::to_string(expected) + '.'),
          "Nothing shows which rank is wrong. What each rank sends to a peer must equal what that "
          "peer expects from it: look at how the split sizes are computed and exchanged."};
}

Wording wording_of(const Finding& finding, const analysis::ErrorEvidence& error) {
  const std::vector<int>& failed = finding.parties.front().ranks;
  const std::string arguments = arguments_text(error.arguments);
  std::string text = "NCCL returned " + (error.result.empty() ? "an error" : error.result) +
                     " to " + who_text(finding, failed) +
                     (error.calls > 1 ? ", first from " : " from ") + finding.op +
                     (arguments.empty() ? "" : '(' + arguments + ')');
  if (failed.size() > 1) {
    text += " on rank " + std::to_string(error.first_rank);
  }
  if (error.comm) {
    text += " in " + comm_text(*error.comm);
  }
  text += error.text.empty() ? "." : ": \"" + error.text + "\".";
  if (error.follows_another_fault) {
    text += " That probably follows from the other fault.";
  } else if (const std::optional<analysis::ExitCause>& exit = error.gone_peers) {
    text +=
        ' ' + capitalised(who_text(finding, finding.ranks)) + ending_text(*exit) + " just before.";
    return {text, exit_advice(*exit, finding.vendor)};
  }
  return {text, error_advice(error.result, terms_of(finding.vendor))};
}

Wording wording_of(const Finding& finding, const analysis::ExitEvidence& failure) {
  return {capitalised(who_text(finding, finding.parties.front().ranks)) +
              ending_text(failure.exit) +
              (finding.ranks.empty() ? ". No rank is shown to have been spared."
                                     : ", which ended the job."),
          exit_advice(failure.exit, finding.vendor)};
}

Wording wording_of(const Finding& finding, const analysis::StragglerEvidence& straggler) {
  std::string text = capitalised(who_text(finding, finding.ranks)) +
                     agree(finding.ranks, " slows the job", " slow the job");
  if (straggler.every > 1) {
    text +=
        " by " + duration_text(straggler.each_ns) + " every " + count_text(straggler.every, "step");
  }
  text += period_text(straggler);
  const double share = straggler.period_ns > 0 ? straggler.delay_ns / straggler.period_ns : 0;
  const std::string gain = straggler.period_is_step
                               ? cost_text({straggler.delay_ns, share})
                               : duration_text(straggler.delay_ns) + " in every " +
                                     duration_text(straggler.period_ns) + " (" +
                                     percent_text(share) + ')';
  text += '.' + cause_sentence(finding.cause, true) +
          agree(finding.ranks, " Mending it", " Mending them") + " would win " +
          bound_text(straggler.bound) + gain + (straggler.every > 1 ? " on average." : ".");
  return {text, has_slow_code(finding) ? kAdviceOnSlowCode
                                       : straggler_advice(finding.cause, terms_of(finding.vendor))};
}

Wording wording_of(const Finding& finding, analysis::IncidentEvidence /*evidence*/) {
  const auto& longest = std::get<analysis::Holdup>(finding.parties.front().detail);
  return {
      capitalised(who_text(finding, finding.ranks)) + " held the job up " +
          (finding.parties.size() == 1 ? "once, for " : "a few times, at worst for ") +
          duration_text(longest.length_ns) + ": " + moment_text(longest) + '.' +
          cause_sentence(finding.cause, false),
      has_slow_code(finding)
          ? kAdviceOnSlowCode
          : "This is not chronic. See what that rank and its host logged at that time: a "
            "checkpoint, garbage collection, a slow read or a recompilation are the usual causes."};
}

Wording wording_of(const Finding& finding, const analysis::SlowdownEvidence& slowdown) {
  return {summary_of(finding, slowdown), advice_of(finding, slowdown)};
}

Wording wording_of(const Finding& finding, const analysis::SlowGroupEvidence& slow) {
  Wording wording{capitalised(comm_text(slow.comm)) +
                  (finding.hosts.empty() ? "" : ", on " + list_text(finding.hosts) + ',') +
                  " is slow once all its ranks have arrived: " + finding.op + " of " +
                  bytes_text(slow.bytes) + " takes " + duration_text(slow.transfer_ns) +
                  " there, and " + duration_text(slow.siblings_transfer_ns) +
                  " on groups like it. No late rank causes this."};
  std::vector<std::string> differences;
  differences.reserve(finding.parties.size());
  for (const Party& party : finding.parties) {
    differences.push_back(detail_of(party) + " on " + ranks_text(party.ranks));
  }
  if (!differences.empty()) {
    wording.summary += " It differs from the other ranks in " + list_text(differences) + '.';
    wording.advice = "Make those settings agree first. ";
  }
  const VendorTerms& terms = terms_of(finding.vendor);
  wording.advice += slow.spans_hosts
                        ? "Check the network between those hosts: link speed and error counters, " +
                              terms.direct_rdma + ", and " + terms.benchmarks +
                              " on just those hosts."
                        : "Check the links between those GPUs with " + terms.link_commands +
                              ", and run " + terms.benchmarks + " on just them.";
  return wording;
}

Wording wording_of(const Finding& finding) {
  return std::visit([&](const auto& evidence) { return wording_of(finding, evidence); },
                    finding.evidence);
}

struct DetailText {
  std::string operator()(std::monostate /*none*/) const { return ""; }
  std::string operator()(const analysis::LastSeen& seen) const { return last_seen_text(seen); }
  std::string operator()(const analysis::Arguments& call) const { return call_text(call); }
  std::string operator()(const analysis::NcclResult& result) const { return result.name; }
  std::string operator()(const analysis::SplitTotals& totals) const {
    return "sends " + std::to_string(totals.sent) + " elements and expects " +
           std::to_string(totals.expected);
  }
  std::string operator()(const analysis::Lateness& lateness) const {
    return "costs " + percent_text(lateness.share) + " of the time, most of all on " +
           comm_text(lateness.comm);
  }
  std::string operator()(const analysis::Holdup& holdup) const {
    return "for " + duration_text(holdup.length_ns) + ", " + moment_text(holdup);
  }
  std::string operator()(const analysis::SettingValue& setting) const {
    return setting.name + (setting.value.empty() ? " unset" : '=' + setting.value);
  }
};

}  // namespace

std::string summary_of(const Finding& finding) {
  std::string summary = wording_of(finding).summary + sentences_of_places(finding);
  for (std::size_t index = 0; index < telling_evidence_of(finding); ++index) {
    summary += ' ' + sentence_of(finding.health[index], &finding);
  }
  // A straggler's own sentence has its cost, also in a job without steps.
  if (finding.cost && finding.kind != analysis::FindingKind::straggler) {
    summary += ' ' + mending_text(*finding.cost);
  }
  if (finding.watchdog_seq && finding.seq) {
    summary += " In PyTorch's watchdog messages, " + seq_text(*finding.seq) +
               " is SeqNum=" + std::to_string(*finding.watchdog_seq) + '.';
  }
  if (finding.is_in_pool && finding.comm) {
    summary += " That communicator's id is " + name_of_comm(*finding.comm) + '.';
  }
  return summary;
}

std::string advice_of(const Finding& finding) {
  const std::string settled = health_advice_of(finding);
  return settled.empty() ? wording_of(finding).advice : settled;
}

std::string_view role_of(const Party& party) {
  constexpr auto kByRole = std::to_array<std::string_view>(
      {"finished it", "entered", "entered, or has it queued", "called it", "inside the call",
       "has it queued", "never called it", "not known", "no file", "at fault",
       "waiting, here or elsewhere", "called", "differs", "failed", "late", "paused",
       "setting differs"});
  static_assert(kByRole.size() == static_cast<std::size_t>(analysis::Role::setting_differs) + 1);
  return kByRole[static_cast<std::size_t>(party.role)];
}

std::string detail_of(const Party& party) {
  return std::visit(DetailText(), party.detail);
}

std::vector<std::string> calls_before(const Party& party) {
  std::vector<std::string> calls;
  calls.reserve(party.calls_before.size());
  for (const auto& [seq, arguments] : party.calls_before) {
    calls.push_back(seq_text(seq) + ' ' + call_text(arguments));
  }
  return calls;
}

}  // namespace nccltap::report
