#include "report/sentences/verdict.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <span>
#include <vector>

#include "report/sentences/costs.h"
#include "report/sentences/headline.h"
#include "report/sentences/health.h"
#include "report/sentences/naming.h"
#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

using analysis::Conclusion;
using analysis::Coverage;
using analysis::FindingKind;
using analysis::Result;

using End = Conclusion::End;
using Tone = Verdict::Tone;

// Of the step. A job that loses this much gets no all-clear.
constexpr double kGraveShare = 0.1;

bool has_finding(const Result& result, FindingKind kind) {
  return std::ranges::count(result.findings, kind, &analysis::Finding::kind) > 0;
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
std::vector<std::string> ending_sentences(const Conclusion& conclusion) {
  const std::string wait = last_wait_text(conclusion);
  if (conclusion.end == End::perhaps_running) {
    return {"These dumps cannot tell a hang from calls in flight: they could be of a running job.",
            "If a time-out wrote them, --stall 0 shows where it hung."};
  }
  if (conclusion.end == End::still_running) {
    return {"The job is still running" +
            (wait.empty() ? "." : ", and " + wait + ", which is within --stall.")};
  }
  std::vector<std::string> clauses;
  clauses.reserve(conclusion.failed_by_status.size() + 1);
  for (const auto& [status, ranks] : conclusion.failed_by_status) {
    clauses.push_back(ranks_text(ranks) + " exited with status " + std::to_string(status));
  }
  if (const std::vector<int>& killed = conclusion.killed; !killed.empty()) {
    clauses.push_back(ranks_text(killed) + agree(killed, " was", " were") + " killed");
  }
  std::vector<std::string> sentences;
  if (!clauses.empty()) {
    sentences.push_back((conclusion.end == End::told_to_stop ? "The job was told to stop: "
                                                             : "The job did not end well: ") +
                        list_text(clauses) + '.');
  }
  if (!wait.empty()) {
    sentences.push_back("At the end " + wait +
                        ", which does not show whose fault it was, if anyone's.");
  }
  return sentences;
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

// "a heavy stage (ranks 2 and 3) costs 100 ms a step (25%)".
std::string loss_clause(const analysis::Loss& loss) {
  constexpr std::array kSubjects{"uneven work among the ranks", "a heavy pipeline stage",
                                 "the pipeline's bubble", "transfer that compute has to wait for"};
  return kSubjects.at(static_cast<std::size_t>(loss.kind)) +
         (loss.ranks.empty() ? "" : " (" + ranks_text(loss.ranks) + ')') + " costs " +
         bound_text(loss.bound) + cost_text(loss.cost);
}

// ", and 511 other ranks are slow too". Mending only one of those wins nothing.
std::string other_stragglers_text(const Result& result) {
  std::int64_t others = 0;
  for (const analysis::Finding& finding : std::span(result.findings).subspan(1)) {
    others += finding.kind == FindingKind::straggler ? std::ssize(finding.ranks) : 0;
  }
  for (const analysis::Note& note : result.notes) {
    others += note.topic == analysis::NoteTopic::more_stragglers ? std::ssize(note.ranks) : 0;
  }
  return others == 0 ? ""
                     : ", and " + count_text(others, "other rank") +
                           (others == 1 ? " is" : " are") + " slow too";
}

const analysis::Finding& most_urgent(const Result& result) {
  // A mismatch comes first in the list, even where the job outlived it and hung for another reason.
  const auto hang = std::ranges::find_if(result.findings, [](const analysis::Finding& finding) {
    return finding.kind == FindingKind::hang && !follows_from_mismatch(finding);
  });
  return hang != result.findings.end() ? *hang : result.findings.front();
}

// A loss that costs even more is named too.
std::string findings_sentence(const analysis::Finding& first, const Result& result) {
  std::string text = capitalised(headline_of(first, result.findings));
  text += first.kind == FindingKind::straggler ? other_stragglers_text(result) : "";
  if (first.cost && !result.losses.empty() &&
      result.losses.front().cost.share > std::max(first.cost->share, kGraveShare)) {
    text += ", and " + loss_clause(result.losses.front());
  }
  return text + '.';
}

// What costs a run without findings a good part of its time, or nothing.
std::string waste_text(const Result& result) {
  std::vector<analysis::Loss> losses = result.losses;
  std::erase_if(losses, [](const analysis::Loss& loss) { return loss.cost.share < kGraveShare; });
  // What is certain comes before what may be far less.
  std::ranges::stable_partition(
      losses, [](const auto& loss) { return loss.bound != analysis::Bound::upper; });
  if (!losses.empty()) {
    return loss_clause(losses.front()) +
           (losses.size() > 1 ? " and " + loss_clause(losses[1]) : "");
  }
  const double waiting = result.budget ? parts_of(*result.budget)[1].share : 0;
  if (!result.budget || waiting < kGraveShare) {
    return "";
  }
  return std::string("ranks wait for each other for ") +
         (result.budget->is_inferred ? "at most " : "") + percent_text(waiting) + " of each step";
}

// For a run without findings.
Verdict verdict_without_findings(const Result& result) {
  const Coverage& coverage = result.coverage;
  const Conclusion& conclusion = result.conclusion;
  const std::string doubt = "there is not enough evidence to say whether ";
  if (coverage.ops > coverage.captured && coverage.unfinished == 0 &&
      !conclusion.saw_a_launch_end) {
    return {.headline = "No rank failed or left the others, but " + doubt +
                        "the job is stuck, or a rank is slow."};
  }
  const bool can_tell = conclusion.comparable_ranks > 0 && !conclusion.has_unproven_ranks;
  if (const std::string waste = waste_text(result); !waste.empty()) {
    return {Tone::costly, capitalised(waste) + (can_tell ? ", and no rank is at fault."
                                                         : ", and " + doubt + "a rank is slow.")};
  }
  if (!can_tell) {
    return {.headline = "Nothing hangs or fails, but " + doubt + "a rank is slow."};
  }
  const std::string text =
      std::string("Nothing hangs or fails, ") + (result.budget ? "" : "and ") + "no rank" +
      (conclusion.comparable_ranks < result.ranks.size() ? " that has peers" : "") +
      " slows the job by " + percent_text(conclusion.least_cost_share) + " or more";
  if (!result.budget) {
    return {Tone::good, text + ", but the record does not show where the time goes."};
  }
  return {Tone::good, text + ", and " + (result.budget->is_inferred ? "at least " : "") +
                          percent_text(parts_of(*result.budget).front().share) +
                          " of each step is work."};
}

}  // namespace

Verdict verdict_of(const Result& result) {
  const Conclusion& conclusion = result.conclusion;
  std::vector<std::string> sentences;
  Tone tone = Tone::unsure;
  if (!result.findings.empty()) {
    const analysis::Finding& first = most_urgent(result);
    sentences.push_back(findings_sentence(first, result));
    if (telling_evidence_of(first) > 0) {
      sentences.push_back(sentence_of(first.health.front(), &first));
    }
    tone = is_failure(result.findings.front()) ? Tone::failed : Tone::costly;
  }
  if (const auto& time = conclusion.seen_and_whole_ns) {
    sentences.push_back("Most of the run was not seen: the record covers " +
                        duration_text(time->first) + " of " + duration_text(time->second) +
                        ", and not the replays of CUDA graphs, in which the job may have hung.");
    if (result.coverage.vendor == Vendor::nvidia) {
      sentences.emplace_back("NCCL_TAP_TIMING=kernel records them.");
    }
  }
  if (!has_finding(result, FindingKind::hang) && !has_finding(result, FindingKind::error)) {
    std::ranges::move(ending_sentences(conclusion), std::back_inserter(sentences));
  }
  const bool is_whole =
      sentences.empty() || (conclusion.end == End::still_running && !conclusion.seen_and_whole_ns);
  if (result.findings.empty() && (is_whole || !waste_text(result).empty())) {
    const Verdict health = verdict_without_findings(result);
    tone = sentences.empty() ? health.tone : tone;
    sentences.push_back(health.headline);
  }
  add_limits(result, sentences);
  // An all-clear on part of the record is none.
  Verdict verdict{tone == Tone::good && sentences.size() > 1 ? Tone::unsure : tone,
                  sentences.front()};
  for (const std::string& sentence : std::span(sentences).subspan(1)) {
    verdict.rest += ' ' + sentence;
  }
  return verdict;
}

}  // namespace nccltap::report
