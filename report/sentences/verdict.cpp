#include "report/sentences/verdict.h"

#include <algorithm>
#include <vector>

#include "report/sentences/costs.h"
#include "report/sentences/naming.h"
#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

using analysis::Conclusion;
using analysis::Coverage;
using analysis::FindingKind;
using analysis::Result;

using End = Conclusion::End;

bool has_finding(const Result& result, FindingKind kind) {
  return std::ranges::count(result.findings, kind, &analysis::Finding::kind) > 0;
}

std::string scope_text(const Coverage& coverage) {
  std::string text = count_text(coverage.ops, "operation") + " on ";
  if (coverage.ranks_found < coverage.ranks_expected) {
    text += std::to_string(coverage.ranks_found) + " of ";
  }
  return text + count_text(coverage.ranks_expected, "rank");
}

// "ranks 0 and 2 had waited 40 ms for rank 1 in AllReduce #7", or nothing.
std::string last_wait_text(const Conclusion& conclusion) {
  if (!conclusion.last_wait) {
    return {};
  }
  const auto& [call, ranks, waited_ns] = *conclusion.last_wait;
  return ranks_text(ranks) +
         (waited_ns > 0 ? " had waited " + duration_text(waited_ns)
                        : agree(ranks, " was waiting", " were waiting")) +
         (conclusion.awaited.empty() ? "" : " for " + ranks_text(conclusion.awaited)) + " in " +
         operation_text(call);
}

// Nothing for a job that ran to its end.
std::string ending_text(const Conclusion& conclusion) {
  const std::string wait = last_wait_text(conclusion);
  if (conclusion.end == End::perhaps_running) {
    return "These dumps cannot tell a hang from calls in flight: they could be of a running job. "
           "If a time-out wrote them, --stall 0 shows where it hung.";
  }
  if (conclusion.end == End::still_running) {
    return "The job is still running" +
           (wait.empty() ? "." : ", and " + wait + ", which is within --stall.");
  }
  std::vector<std::string> clauses;
  clauses.reserve(conclusion.failed_by_status.size() + 1);
  for (const auto& [status, ranks] : conclusion.failed_by_status) {
    clauses.push_back(ranks_text(ranks) + " exited with status " + std::to_string(status));
  }
  if (const std::vector<int>& killed = conclusion.killed; !killed.empty()) {
    clauses.push_back(ranks_text(killed) + agree(killed, " was", " were") + " killed");
  }
  std::string text;
  if (!clauses.empty()) {
    text = (conclusion.end == End::told_to_stop ? "The job was told to stop: "
                                                : "The job did not end well: ") +
           list_text(clauses) + ". ";
  }
  if (!wait.empty()) {
    text += "At the end " + wait + ", which does not show whose fault it was, if anyone's. ";
  }
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

void add_limits(const Result& result, std::vector<std::string>& sentences) {
  const Conclusion& conclusion = result.conclusion;
  const auto add = [&](const char* before, const std::vector<int>& ranks, const char* after) {
    if (!ranks.empty()) {
      sentences.push_back(before + ranks_text(ranks) + after);
    }
  };
  add("There is no file of ", result.coverage.missing_ranks, ".");
  add("The record of ", conclusion.stale,
      " is stale or cut: other ranks finished later operations with it.");
  add("The record of ", conclusion.cut, " is cut short or damaged.");
  add("Rows are missing from the record of ", conclusion.filtered,
      ", as if it was filtered: use the original.");
  add("The record of ", conclusion.without_meta_rows,
      " lacks its meta rows or their info, so it does not show how the job ended.");
  if (result.coverage.dropped > 0) {
    sentences.push_back("No record was kept of " + count_text(result.coverage.dropped, "call") +
                        '.');
  }
  add("The record of ", conclusion.ending_in_pause, " ends in a pause, which would hide a hang.");
  if (conclusion.hides_replays && !conclusion.seen_and_whole_ns) {
    sentences.emplace_back("A hang in a CUDA graph's replay could not have been seen.");
  }
  if (conclusion.assumes_timeout && has_finding(result, FindingKind::hang)) {
    sentences.emplace_back(
        "A dump does not say when it was taken: waits are counted up to PyTorch's time-out.");
  }
}

std::string all_clear_text(const Result& result) {
  const Coverage& coverage = result.coverage;
  const std::size_t comparable = result.conclusion.comparable_ranks;
  if (coverage.ops > coverage.captured && coverage.unfinished == 0 &&
      !result.conclusion.saw_a_launch_end) {
    return "No mismatch, error or absent rank in " + scope_text(coverage) +
           ". There is not enough evidence to say whether the job is stuck, or a rank is slow.";
  }
  const std::string opening = "No hang, mismatch or error in " + scope_text(coverage) + '.';
  if (!result.budget) {
    return opening +
           " There is not enough evidence to say whether a rank is slow, or where the time goes: "
           "no step could be replayed.";
  }
  if (comparable == 0) {
    return opening + " There is not enough evidence to say whether a rank is slow.";
  }
  const std::string who = comparable < result.ranks.size() ? " that could be compared" : "";
  return opening + " No rank" + who + " is shown to cost " +
         percent_text(result.conclusion.least_cost_share) +
         " of the time or more, and no group to be slower than its like.";
}

std::string loss_text(const analysis::Loss& loss) {
  return capitalised((loss.bound == analysis::Bound::upper ? "up to " : bound_text(loss.bound)) +
                     percent_text(loss.cost.share)) +
         " of each step is lost with no rank at fault: " + label_of(loss) +
         (loss.ranks.empty() ? "" : " (" + ranks_text(loss.ranks) + ')') + '.';
}

}  // namespace

std::string verdict_of(const Result& result) {
  const Conclusion& conclusion = result.conclusion;
  std::vector<std::string> sentences;
  if (const auto& time = conclusion.seen_and_whole_ns) {
    sentences.push_back("Most of the run was not seen: the record covers " +
                        duration_text(time->first) + " of " + duration_text(time->second) +
                        ", and not the replays of CUDA graphs, in which the job may have hung. "
                        "NCCL_TAP_TIMING=kernel records them.");
  }
  const bool has_failed =
      has_finding(result, FindingKind::hang) || has_finding(result, FindingKind::error);
  const std::string ending = has_failed ? "" : ending_text(conclusion);
  if (!ending.empty()) {
    sentences.push_back(ending);
  }
  const analysis::Loss* const loss = grave_loss_of(result);
  if (loss != nullptr && result.findings.empty()) {
    sentences.push_back(loss_text(*loss));
  }
  if (!result.findings.empty()) {
    sentences.push_back(count_text(std::ssize(result.findings), "finding") + " in " +
                        scope_text(result.coverage) + '.');
    if (loss != nullptr) {
      sentences.push_back(loss_text(*loss));
    }
  } else if (conclusion.seen_and_whole_ns || conclusion.end == End::perhaps_running ||
             (!ending.empty() && conclusion.end != End::still_running)) {
    sentences.push_back("No finding in " + scope_text(result.coverage) + '.');
  } else {
    sentences.push_back(all_clear_text(result));
  }
  add_limits(result, sentences);
  std::string verdict;
  for (const std::string& sentence : sentences) {
    verdict += (verdict.empty() ? "" : " ") + sentence;
  }
  return verdict;
}

}  // namespace nccltap::report
