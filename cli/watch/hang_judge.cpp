#include "cli/watch/hang_judge.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "analysis/faults/endings.h"

namespace nccltap::cli {
namespace {

using namespace std::chrono_literals;
using analysis::Finding;

// A clock that is behind, and could not be aligned, must not hold the verdict up for ever.
constexpr Duration kLongestCatchingUp = 60s;

// The time on the aligned clock up to which each rank's record is needed.
std::int64_t due_ns_of(const Finding& hang, Duration stall) {
  const auto waited = std::ranges::find(hang.measures, "waited_ns", &analysis::Measure::name);
  Duration needed = stall;
  if (waited != hang.measures.end() && waited->value < static_cast<double>(stall.count())) {
    needed = Duration(static_cast<std::int64_t>(waited->value) + analysis::kEndingTogether);
  }
  return hang.time_ns.value_or(0) + needed.count();
}

// A host's folder can show up later than its ranks' work on the others.
bool files_may_yet_appear(const analysis::Result& result, const JournalFolder& folder,
                          Clock::time_point suspected_at) {
  return !result.coverage.missing_ranks.empty() &&
         Clock::now() - std::max(suspected_at, folder.last_arrival()) < folder.patience();
}

}  // namespace

Judgement HangJudge::judge(const analysis::Result& result, std::span<FollowedJournal* const> run,
                           const JournalFolder& folder) {
  std::vector<int> ranks;
  std::optional<std::int64_t> due_ns;
  for (const Finding& finding : result.findings) {
    if (finding.kind == analysis::FindingKind::hang) {
      ranks.insert(ranks.end(), finding.ranks.begin(), finding.ranks.end());
      due_ns = std::max(due_ns.value_or(0), due_ns_of(finding, stall_));
    }
  }
  if (!due_ns) {
    suspicion_.reset();
    return Judgement::no_hang;
  }
  std::ranges::sort(ranks);
  if (!suspicion_ || suspicion_->ranks != ranks) {
    suspicion_ = {.ranks = std::move(ranks), .since = Clock::now()};
  }
  Suspicion& suspicion = *suspicion_;

  std::map<std::string_view, std::int64_t> offsets;
  for (const analysis::ClockAlignment& clock : result.clocks) {
    offsets[clock.host] = clock.offset_ns.value_or(0);
  }
  const auto is_current = [&](const FollowedJournal* journal) {
    const std::int64_t own_due_ns = *due_ns - offsets[journal->process().host];
    return has_caught_up(*journal, own_due_ns, suspicion, folder.patience());
  };
  suspicion.is_confirmed =
      suspicion.is_confirmed ||
      (std::ranges::all_of(run, is_current) && !has_just_resumed(run, folder.patience()) &&
       !files_may_yet_appear(result, folder, suspicion.since));
  return suspicion.is_confirmed ? Judgement::hang : Judgement::unsure;
}

bool HangJudge::has_caught_up(const FollowedJournal& journal, std::int64_t due_ns,
                              const Suspicion& suspicion, Duration patience) const {
  if (journal.process().exited) {
    return true;
  }
  if (!journal.problem().empty()) {
    return false;
  }
  if (journal.silence() >= patience) {
    return true;
  }
  const Duration heard_after = journal.heard_at() - suspicion.since;
  return heard_after > Duration() && (journal.process().heartbeat_ns >= due_ns ||
                                      heard_after > std::max(stall_, kLongestCatchingUp));
}

// The calls that were in flight while a whole job was suspended look as old as that was long.
bool HangJudge::has_just_resumed(std::span<FollowedJournal* const> run, Duration patience) const {
  int alive = 0;
  int resumed = 0;
  for (const FollowedJournal* journal : run) {
    if (!journal->process().exited && journal->silence() < patience) {
      ++alive;
      resumed += journal->digest().awake_ns().value_or(stall_.count()) < stall_.count() ? 1 : 0;
    }
  }
  return resumed > 0 && 2 * resumed >= alive;
}

}  // namespace nccltap::cli
