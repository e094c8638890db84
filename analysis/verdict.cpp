#include "analysis/verdict.h"

#include <algorithm>
#include <map>
#include <vector>

#include "analysis/arithmetic.h"
#include "analysis/dump_findings.h"
#include "analysis/hang_text.h"
#include "analysis/naming.h"
#include "analysis/suspects.h"
#include "analysis/wording.h"

namespace nccltap::analysis {
namespace {

// The time from a rank's first call to its last, and to the end of its record.
struct SeenTime {
  double seen_ns = 0;
  double whole_ns = 0;
};

SeenTime seen_time_of(const Study& study) {
  SeenTime longest;
  for (int index = 0; index < std::ssize(study.layout.ranks); ++index) {
    const RankScan& rank = study.scan.ranks[index];
    const std::optional<std::int64_t> end = plausible(study.layout.process_of(index).heartbeat_ns);
    if (rank.first_ns && rank.last_ns && end) {
      const auto whole = static_cast<double>(*end - *rank.first_ns);
      const bool went_dark = has_unseen_replays(rank) && rank.open_calls.empty();
      const double seen = went_dark ? static_cast<double>(*rank.last_ns - *rank.first_ns) : whole;
      longest = {std::max(longest.seen_ns, seen), std::max(longest.whole_ns, whole)};
    }
  }
  return longest;
}

std::string scope_text(const Coverage& coverage) {
  std::string text = count_text(coverage.ops, "operation") + " on ";
  if (coverage.ranks_found < coverage.ranks_expected) {
    text += std::to_string(coverage.ranks_found) + " of ";
  }
  return text + count_text(coverage.ranks_expected, "rank");
}

// "ranks 0 and 2 had waited 40 ms in AllReduce #7 on ... for rank 1", or nothing.
std::string longest_wait_text(const Study& study, const Standstill& standstill) {
  const Blockage* longest = nullptr;
  for (const Blockage& blockage : standstill.blockages()) {
    if (!blockage.waiters.empty() && (longest == nullptr || blockage.waited > longest->waited)) {
      longest = &blockage;
    }
  }
  if (longest == nullptr) {
    return {};
  }
  std::vector<int> awaited;
  for (const Attendee& attendee : longest->attendees) {
    if (attendee.global &&
        (attendee.presence == Presence::never_called || attendee.presence == Presence::no_file)) {
      awaited.push_back(*attendee.global);
    }
  }
  sort_unique(awaited);
  const std::vector<int> waiters = globals_of(study.layout, longest->waiters);
  const std::string waited = longest->waited > 0 ? " had waited " + duration_text(longest->waited)
                                                 : agree(waiters, " was waiting", " were waiting");
  return ranks_text(waiters) + waited + (awaited.empty() ? "" : " for " + ranks_text(awaited)) +
         " in " + operation_text(study.layout, *longest->call);
}

// Nothing for a job that ran to its end.
std::string ending_text(const Study& study, const Endings& endings, const Standstill& standstill) {
  const Layout& layout = study.layout;
  const std::string wait = longest_wait_text(study, standstill);
  if (may_have_gone_on(layout)) {
    return "These dumps cannot tell a hang from calls in flight: they could be of a running job. "
           "If a time-out wrote them, --stall 0 shows where it hung.";
  }
  if (!endings.job_has_ended()) {
    return "The job is still running" +
           (wait.empty() ? "." : ", and " + wait + ", which is within --stall.");
  }
  std::vector<std::string> clauses;
  std::map<int, std::vector<int>> by_status;
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    if (const Ending& ending = endings.of(rank); ending.failed()) {
      by_status[ending.exit_status.value_or(0)].push_back(rank);
    }
  }
  clauses.reserve(by_status.size() + 1);
  for (const auto& [status, ranks] : by_status) {
    clauses.push_back(ranks_text(globals_of(layout, ranks)) + " exited with status " +
                      std::to_string(status));
  }
  // Other tools' files do not say how a process ended.
  const std::vector<int> killed = globals_where(layout, [&](int rank) {
    return !endings.of(rank).exited && !endings.of(rank).exit_status && !endings.of(rank).is_cut &&
           layout.process_of(rank).find_fact(fact::kVersion) && endings.of(rank).last_ns;
  });
  if (!killed.empty()) {
    clauses.push_back(ranks_text(killed) + agree(killed, " was", " were") + " killed");
  }
  std::string text;
  if (!clauses.empty()) {
    text = (endings.stop_ns() ? "The job was told to stop: " : "The job did not end well: ") +
           list_text(clauses) + ". ";
  }
  if (!wait.empty()) {
    text += "At the end " + wait + ", which does not show whose fault it was, if anyone's. ";
  }
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::vector<std::string> limits_of(const Study& study, const Endings& endings,
                                   const Result& result) {
  const Layout& layout = study.layout;
  const Coverage& coverage = result.coverage;
  std::vector<std::string> limits;
  const auto add = [&](const char* before, const char* after, const auto& applies) {
    if (const std::vector<int> ranks = globals_where(layout, applies); !ranks.empty()) {
      limits.push_back(before + ranks_text(ranks) + after);
    }
  };
  if (!layout.missing_ranks.empty()) {
    limits.push_back("There is no file of " + ranks_text(layout.missing_ranks) + '.');
  }
  add("The record of ", " is stale or cut: other ranks finished later operations with it.",
      [&](int rank) { return endings.of(rank).is_stale; });
  add("The record of ", " is cut short or damaged.", [&](int rank) {
    const Process& process = layout.process_of(rank);
    return !endings.of(rank).is_stale &&
           (endings.of(rank).is_cut || (!process.damage.empty() && process.dropped > 0));
  });
  add("Rows are missing from the record of ", ", as if it was filtered: use the original.",
      [&](int rank) { return study.scan.ranks[rank].was_filtered; });
  add("The record of ",
      " lacks its meta rows or their info, so it does not show how the job ended.",
      [&](int rank) { return !endings.last_ns() && layout.process_of(rank).may_be_filtered; });
  if (coverage.dropped > 0) {
    limits.push_back("No record was kept of " + count_text(coverage.dropped, "call") + '.');
  }
  add("The record of ", " ends in a pause, which would hide a hang.", [&](int rank) {
    const std::optional<std::int64_t> until = study.scan.ranks[rank].paused_until_ns;
    return until && until >= layout.process_of(rank).heartbeat_ns;
  });
  const auto hides_replays = [](const RankScan& rank) {
    return rank.unwatched_replays > 0 || has_unseen_replays(rank);
  };
  if (std::ranges::any_of(study.scan.ranks, hides_replays) && !is_mostly_unseen(study)) {
    limits.emplace_back("A hang in a CUDA graph's replay could not have been seen.");
  }
  if (std::string text = assumed_end_text(layout, result); !text.empty()) {
    limits.push_back(std::move(text));
  }
  return limits;
}

std::string all_clear_text(const Study& study, const Result& result, std::size_t comparable) {
  const Coverage& coverage = result.coverage;
  const auto saw_an_end = [](const RankScan& rank) { return rank.ended_launches > 0; };
  if (coverage.ops > coverage.captured && coverage.unfinished == 0 &&
      std::ranges::none_of(study.scan.ranks, saw_an_end)) {
    return "No mismatch, error or absent rank in " + scope_text(coverage) +
           ". There is not enough evidence to say whether the job is stuck, or a rank is slow.";
  }
  const std::string opening = "No hang, mismatch or error in " + scope_text(coverage) + '.';
  if (comparable == 0) {
    return opening + " There is not enough evidence to say whether a rank is slow.";
  }
  const std::string who = comparable < result.ranks.size() ? " that could be compared" : "";
  return opening + " No rank" + who + " is shown to cost " + percent_text(chronic::kLeastShare) +
         " of the time or more, and no group to be slower than its like.";
}

}  // namespace

bool is_mostly_unseen(const Study& study) {
  const SeenTime time = seen_time_of(study);
  return 2 * time.seen_ns < time.whole_ns;
}

std::string verdict_of(const Study& study, const Endings& endings, const Standstill& standstill,
                       const Result& result, std::size_t comparable) {
  std::vector<std::string> sentences;
  const bool mostly_unseen = is_mostly_unseen(study);
  if (mostly_unseen) {
    const SeenTime time = seen_time_of(study);
    sentences.push_back("Most of the run was not seen: the record covers " +
                        duration_text(time.seen_ns) + " of " + duration_text(time.whole_ns) +
                        ", and not the replays of CUDA graphs, in which the job may have hung. "
                        "NCCL_TAP_TIMING=kernel records them.");
  }
  const bool has_failed = std::ranges::any_of(result.findings, [](const Finding& finding) {
    return finding.kind == FindingKind::hang || finding.kind == FindingKind::error;
  });
  const std::string ending = has_failed ? "" : ending_text(study, endings, standstill);
  if (!ending.empty()) {
    sentences.push_back(ending);
  }
  if (!result.findings.empty()) {
    sentences.push_back(count_text(std::ssize(result.findings), "finding") + " in " +
                        scope_text(result.coverage) + '.');
  } else if (mostly_unseen || may_have_gone_on(study.layout) ||
             (!ending.empty() && endings.job_has_ended())) {
    sentences.push_back("No finding in " + scope_text(result.coverage) + '.');
  } else {
    sentences.push_back(all_clear_text(study, result, comparable));
  }
  std::ranges::move(limits_of(study, endings, result), std::back_inserter(sentences));
  std::string verdict;
  for (const std::string& sentence : sentences) {
    verdict += (verdict.empty() ? "" : " ") + sentence;
  }
  return verdict;
}

}  // namespace nccltap::analysis
