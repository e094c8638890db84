#include "analysis/health/actions.h"

#include <algorithm>
#include <variant>

#include "analysis/health/meaning.h"
#include "analysis/health/scope.h"

namespace nccltap::analysis::health {
namespace {

// The ranks that went first did so of their own accord, as after an exception.
bool ended_itself(const ScannedJob& job, const Endings& endings, const Finding& finding) {
  const std::vector<int>& globals =
      finding.ranks.empty() && std::holds_alternative<ExitEvidence>(finding.evidence)
          ? finding.parties.front().ranks
          : finding.ranks;
  const auto left = [&](int global) {
    const int rank = job.layout.rank_numbered(global);
    return rank != kNobody && !endings.of(rank).signal && !endings.of(rank).was_asked_to_stop() &&
           (finding.cause == Cause::exited || endings.of(rank).exit_status) &&
           !was_held_by_nccl(job, endings, rank);
  };
  return !globals.empty() && std::ranges::all_of(globals, left) &&
         std::ranges::count(finding.health, Meaning::gpu_error, meaning_of) == 0;
}

// The record does not show what happened, or shows what a restart may well repeat.
bool is_in_doubt(const Finding& finding) {
  if (const auto* const error = std::get_if<ErrorEvidence>(&finding.evidence)) {
    return finding.health.empty() &&
           !is_any_of(error->result, "ncclRemoteError", "ncclSystemError");
  }
  const auto* const stuck = std::get_if<HangEvidence>(&finding.evidence);
  const auto* const called =
      stuck != nullptr ? std::get_if<hang::AllCalled>(&stuck->reason) : nullptr;
  return called != nullptr &&
         is_any_of(*called, hang::AllCalled::with_unknown_splits, hang::AllCalled::reused_id);
}

Action action_of(const ScannedJob& job, const Endings& endings, const Finding& finding) {
  const Culprit culprit = finding.health.empty() ? Culprit::nobody : finding.health.front().culprit;
  if (culprit == Culprit::host) {
    return Action::exclude_hosts;
  }
  if (!is_failure(finding)) {
    return has_slow_code(finding) ? Action::fix_code : Action::investigate;
  }
  if (culprit == Culprit::shared) {
    return Action::investigate;
  }
  if (culprit == Culprit::program || is_misuse(finding) || ended_itself(job, endings, finding)) {
    return Action::fix_code;
  }
  return is_in_doubt(finding) ? Action::investigate : Action::restart;
}

}  // namespace

void add_actions(const ScannedJob& job, const Endings& endings, Result& result) {
  for (Finding& finding : result.findings) {
    // A script must not get two answers for one fault.
    if (const auto* const error = std::get_if<ErrorEvidence>(&finding.evidence);
        error != nullptr && error->follows_another_fault && &finding != &result.findings.front()) {
      finding.action = result.findings.front().action;
      finding.exclude_hosts = result.findings.front().exclude_hosts;
      continue;
    }
    finding.action = action_of(job, endings, finding);
    for (const HealthEvidence& evidence : finding.health) {
      if (evidence.culprit == Culprit::host) {
        finding.exclude_hosts.push_back(evidence.host);
      }
    }
    sort_unique(finding.exclude_hosts);
  }
}

}  // namespace nccltap::analysis::health
