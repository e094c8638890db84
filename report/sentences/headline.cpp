#include "report/sentences/headline.h"

#include <algorithm>
#include <variant>
#include <vector>

#include "analysis/numbers/arithmetic.h"
#include "report/sentences/costs.h"
#include "report/sentences/naming.h"
#include "report/sentences/whereabouts.h"
#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

using analysis::Cause;
using analysis::Finding;
using analysis::Moment;

std::string which_costs(const Finding& finding) {
  return finding.cost ? ", which costs " + cost_text(*finding.cost) : "";
}

// " in `load_batch` (data.py:5)", " on the CPU", or nothing.
std::string slow_place_text(const Finding& finding) {
  for (const analysis::Party& party : finding.parties) {
    const auto place =
        std::ranges::find(party.whereabouts, Moment::slow, &analysis::Whereabouts::moment);
    if (place != party.whereabouts.end()) {
      return " in " + code_text(*place);
    }
  }
  if (finding.cause == Cause::gpu_busy) {
    return " on the GPU";
  }
  return is_any_of(finding.cause, Cause::cpu_late, Cause::inside_call) ? " on the CPU" : "";
}

// What a hang's ranks did.
std::string deed_text(const Finding& finding) {
  const analysis::Whereabouts* const stall = stall_of(finding, finding.ranks);
  const std::string stalled = stall != nullptr && stall->site ? at_text(&*stall->site) : "";
  switch (finding.cause) {
    case Cause::died:
      return "died";
    case Cause::exited:
      return "exited early";
    case Cause::no_file:
      return "left no record";
    case Cause::extra_call:
      return "made one call too many";
    case Cause::different_ids:
      return "used a stale communicator id";
    case Cause::deadlock:
      return "called in the wrong order";
    case Cause::queued_behind_gpu_work:
      return "got stuck in earlier work on the GPU";
    case Cause::stuck_in_call:
      return "got stuck inside an NCCL call";
    case Cause::stuck_in_init:
      return "never joined";
    case Cause::never_called:
    case Cause::unmatched_transfer:
      return stalled.empty() ? "stopped making calls" : "stalled" + stalled;
    default:
      return "stopped" + stalled;
  }
}

// ", and ranks 0-2 waited 40 s": all who wait, in whichever operation.
std::string waiters_text(const Finding& finding, const analysis::HangEvidence& hang) {
  const auto stuck =
      std::ranges::find(finding.parties, analysis::Role::waiting, &analysis::Party::role);
  std::vector<int> ranks = hang.wait.ranks;
  if (stuck != finding.parties.end()) {
    ranks.insert(ranks.end(), stuck->ranks.begin(), stuck->ranks.end());
  }
  ranks.insert(ranks.end(), finding.cycle.begin(), finding.cycle.end());
  analysis::sort_unique(ranks);
  if (ranks.empty() || hang.wait.waited_ns <= 0) {
    return "";
  }
  return ", and " + few_ranks_text(ranks) + " waited " +
         (ranks == hang.wait.ranks ? "" : "about ") + duration_text(hang.wait.waited_ns);
}

// "the job hangs in AllReduce #7 on tp, and ranks 0-2 waited 40 s".
std::string standstill_text(const Finding& finding, const analysis::HangEvidence& hang) {
  analysis::CallMention call = hang.wait.call;
  call.bytes.reset();
  std::string text =
      (hang.broke_off ? "the job broke off in " : "the job hangs in ") + operation_text(call);
  if (call.comm && !call.comm->label.is_world && call.kind == Kind::coll) {
    const std::string& name = call.comm->label.own_name;
    text += name.empty() ? " among " + few_ranks_text(call.comm->ranks) : " on " + name;
  }
  return text + waiters_text(finding, hang);
}

struct HeadlineWriter {
  std::string operator()(const analysis::HangEvidence& hang) const {
    if (!finding.ranks.empty()) {
      return who + ' ' + deed_text(finding) + ", so " + standstill_text(finding, hang);
    }
    if (finding.cause == Cause::deadlock) {
      return "the job is deadlocked" + waiters_text(finding, hang);
    }
    return standstill_text(finding, hang) +
           (finding.cause == Cause::all_entered
                ? ", though every member has called it"
                : ", but the record does not show whose fault that is");
  }

  std::string operator()(analysis::UnreadHistory /*evidence*/) const { return "the job hangs"; }

  std::string operator()(const analysis::MismatchEvidence& mismatch) const {
    const std::string what =
        finding.cause == Cause::op ? "operation" : std::string(name_of(finding.cause));
    const Site* const site =
        finding.ranks.empty() ? nullptr : site_of(finding, finding.ranks.front(), Moment::call);
    return disagreement("the " + what + " of call " + seq_text(mismatch.seq) + at_text(site));
  }

  std::string operator()(const analysis::GraphsEvidence& /*graphs*/) const {
    return disagreement("which CUDA graph to replay");
  }

  std::string operator()(const analysis::SplitsEvidence& splits) const {
    return disagreement("the splits of AlltoAll " + seq_text(splits.seq));
  }

  std::string operator()(const analysis::ErrorEvidence& error) const {
    return (error.gone_peers ? who + ending_text(*error.gone_peers) + ", and then " : "") +
           finding.op + " failed on " + few_ranks_text(finding.parties.front().ranks) +
           (error.result.empty() ? "" : " with " + error.result);
  }

  std::string operator()(const analysis::ExitEvidence& failure) const {
    return few_ranks_text(finding.parties.front().ranks) + ending_text(failure.exit) +
           ", which ended the job";
  }

  std::string operator()(const analysis::StragglerEvidence& straggler) const {
    const double share = straggler.period_ns > 0 ? straggler.delay_ns / straggler.period_ns : 0;
    return who + agree(finding.ranks, " is slow", " are slow") + slow_place_text(finding) +
           (straggler.every > 1 ? " every " + count_text(straggler.every, "step") : "") +
           ", which costs " + bound_text(straggler.bound) +
           (straggler.period_is_step ? cost_text({straggler.delay_ns, share})
                                     : percent_text(share) + " of the time") +
           period_text(straggler);
  }

  std::string operator()(analysis::IncidentEvidence /*evidence*/) const {
    const auto& longest = std::get<analysis::Holdup>(finding.parties.front().detail);
    return who + " held the job up" +
           (finding.parties.size() == 1 ? " once, for " : " a few times, for up to ") +
           duration_text(longest.length_ns) + slow_place_text(finding) +
           (finding.cost ? ", which cost " + percent_text(finding.cost->share) + " of the run"
                         : "");
  }

  std::string operator()(const analysis::SlowGroupEvidence& slow) const {
    return "transfers are slow on " + comm_text(slow.comm) + which_costs(finding);
  }

  std::string operator()(const analysis::SlowdownEvidence& slowdown) const {
    using Into = analysis::SlowdownEvidence::Into;
    std::string what = slowdown.into == Into::ranks_work ? who : "the job";
    if (slowdown.into == Into::transfers) {
      what = "transfers among " + who;
    }
    return what + " became slower at step " + std::to_string(slowdown.step) +
           ", and the step went from " + duration_text(slowdown.before_ns) + " to " +
           duration_text(slowdown.after_ns);
  }

  [[nodiscard]] std::string disagreement(const std::string& what) const {
    const std::string text =
        (finding.ranks.empty()
             ? "ranks disagree"
             : who + agree(finding.ranks, " disagrees", " disagree") + " with the others") +
        " on " + what;
    const auto hang = std::ranges::find_if(findings, analysis::follows_from_mismatch);
    const auto* const evidence =
        hang == findings.end() ? nullptr : std::get_if<analysis::HangEvidence>(&hang->evidence);
    return text + (evidence != nullptr ? ", so the job hangs" + waiters_text(*hang, *evidence)
                                       : ", which can hang the job or make its results wrong");
  }

  const Finding& finding;
  std::span<const Finding> findings;
  std::string who = few_ranks_text(finding.ranks);
};

}  // namespace

std::string headline_of(const Finding& finding, std::span<const Finding> findings) {
  return std::visit(HeadlineWriter{finding, findings}, finding.evidence);
}

}  // namespace nccltap::report
