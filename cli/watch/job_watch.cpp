#include "cli/watch/job_watch.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/analyse.h"
#include "analysis/faults/endings.h"
#include "cli/watch/late_ranks.h"
#include "inputs/liveness.h"
#include "report/sentences/costs.h"

namespace nccltap::cli {
namespace {

using report::JobState;

std::set<int> ranks_of(const Process& process) {
  std::set<int> ranks;
  for (const Communicator& comm : process.communicators) {
    if (comm.global_rank) {
      ranks.insert(*comm.global_rank);
    }
  }
  if (process.rank) {
    ranks.insert(*process.rank);
  }
  return ranks;
}

bool has_exited(const FollowedJournal* journal) {
  return journal->process().exited;
}

// A job that restarts within its processes leaves aborted calls behind, and is not hung.
void close_outlived_communicators(const std::vector<FollowedJournal*>& journals) {
  std::set<CommId> outlived;
  for (const FollowedJournal* journal : journals) {
    outlived.insert(journal->digest().outlived().begin(), journal->digest().outlived().end());
  }
  for (FollowedJournal* journal : journals) {
    std::set<CommId> own;
    for (const Communicator& comm : journal->process().communicators) {
      if (outlived.contains(comm.id)) {
        own.insert(comm.id);
      }
    }
    journal->digest().close_rows_on(own);
  }
}

// The time that the median process's recent calls span.
std::int64_t recent_span_ns(const std::vector<FollowedJournal*>& journals) {
  std::vector<std::int64_t> spans;
  spans.reserve(journals.size());
  for (const FollowedJournal* journal : journals) {
    spans.push_back(journal->digest().recent_span_ns());
  }
  std::ranges::sort(spans);
  return spans[spans.size() / 2];
}

// A process that is suspended on this host has not ended, however long it is silent.
std::optional<Duration> time_since_end_of(const std::vector<FollowedJournal*>& journals) {
  Clock::time_point last_heard;
  for (const FollowedJournal* journal : journals) {
    if (!has_exited(journal) && is_running_here(journal->process())) {
      return std::nullopt;
    }
    last_heard = std::max(last_heard, journal->heard_at());
  }
  return Clock::now() - last_heard;
}

// Whether a crash left anyone waiting is a matter of chance. A job can outlive an error from NCCL.
bool ended_job(const analysis::Finding& finding, const analysis::Result& result) {
  const analysis::Conclusion& conclusion = result.conclusion;
  const bool ended_badly = conclusion.end == analysis::Conclusion::End::by_itself &&
                           (!conclusion.failed_by_status.empty() || !conclusion.killed.empty());
  const std::int64_t last_work_ns =
      result.coverage.start_ns.value_or(0) + result.coverage.duration_ns.value_or(0);
  return finding.kind == analysis::FindingKind::error &&
         (finding.cause != analysis::Cause::nccl_error ||
          (ended_badly && finding.time_ns > last_work_ns - analysis::kEndingTogether));
}

}  // namespace

JobWatch::JobWatch(const std::filesystem::path& folder, const Options& options)
    : name_(folder.string()),
      options_(options),
      folder_(folder),
      judge_(Duration(options.analysis.stall_ns)),
      verdict_(options.most_reread_bytes) {}

std::optional<report::LiveStatus> JobWatch::look(const std::atomic<bool>& stop) {
  folder_.look(stop);
  if (stop) {
    return std::nullopt;
  }
  report::LiveStatus status{
      .folder = name_, .bytes_read = folder_.bytes_read(), .problems = folder_.problems()};
  time_since_end_.reset();
  if (const std::optional<WatchedRun> watched = current_run()) {
    describe(*watched, status);
  }
  status.run = runs_judged_;
  return status;
}

bool JobWatch::is_over(const FollowedJournal* journal) const {
  return has_exited(journal) || journal->silence() >= folder_.patience();
}

bool JobWatch::is_alive(const FollowedJournal* journal) const {
  return journal->was_seen_alive() && !is_over(journal);
}

// The newest that is alive, or else the newest. The older ones that are over are let go.
std::optional<JobWatch::WatchedRun> JobWatch::current_run() {
  std::vector<RowSource*> sources;
  std::map<const RowSource*, FollowedJournal*> journal_of;
  for (FollowedJournal* journal : folder_.journals()) {
    sources.push_back(&journal->digest());
    journal_of[sources.back()] = journal;
  }
  std::vector<WatchedRun> runs;
  for (analysis::Run& run : analysis::find_runs(sources)) {
    WatchedRun& watched = runs.emplace_back(WatchedRun{.run = std::move(run)});
    for (const RowSource* source : watched.run.sources) {
      watched.journals.push_back(journal_of[source]);
    }
  }
  if (runs.empty()) {
    return std::nullopt;
  }
  const WatchedRun* current = &runs.back();
  for (const WatchedRun& run : runs) {
    if (std::ranges::any_of(run.journals, [this](auto* journal) { return is_alive(journal); })) {
      current = &run;
    }
  }
  for (const WatchedRun& run : runs) {
    if (&run != current &&
        std::ranges::all_of(run.journals, [this](auto* journal) { return is_over(journal); })) {
      std::ranges::for_each(run.journals, [this](auto* journal) { folder_.retire(*journal); });
    }
  }
  return *current;
}

void JobWatch::describe(const WatchedRun& watched, report::LiveStatus& status) {
  close_outlived_communicators(watched.journals);
  analysis::Options options = options_.analysis;
  options.is_running =
      !std::ranges::all_of(watched.journals, [this](auto* journal) { return is_over(journal); }) ||
      !time_since_end_of(watched.journals);
  const analysis::Result result = analysis::analyse(watched.run, options);
  status.program = watched.run.program;
  status.missing_ranks = result.coverage.missing_ranks;
  status.late_ranks = late_ranks_of(result, recent_span_ns(watched.journals));
  status.steps = report::shows_pace(result) ? result.steps : std::nullopt;
  status.budget = result.budget;
  add_processes(watched, status);
  status.state = state_of(watched, status);

  const bool was_seen = std::ranges::any_of(watched.journals, &FollowedJournal::was_seen_alive);
  const bool has_ended = status.state == JobState::exited || status.state == JobState::silent;
  // A script that starts a watch and then its job must not act on the hang of the job before.
  if (!was_seen && !options_.judges_the_past) {
    status.is_past = has_ended;
    return;
  }
  add_verdict(watched, result, options, status);
  if (has_ended && status.state != JobState::stalled) {
    time_since_end_ = time_since_end_of(watched.journals);
  }
}

void JobWatch::add_processes(const WatchedRun& watched, report::LiveStatus& status) const {
  const bool all_are_over =
      std::ranges::all_of(watched.journals, [this](auto* journal) { return is_over(journal); });
  for (const FollowedJournal* journal : watched.journals) {
    const Process& process = journal->process();
    const std::set<int> ranks = ranks_of(process);
    const int count = std::max(static_cast<int>(ranks.size()), 1);
    if (process.exited) {
      status.ranks_exited += count;
    } else if (is_over(journal)) {
      status.silent_ranks.insert(status.silent_ranks.end(), ranks.begin(), ranks.end());
    } else {
      status.ranks_alive += count;
    }
    analysis::add_traffic(status.totals, journal->traffic().totals());
    status.errors += journal->traffic().errors();
    status.calls_lost += journal->digest().calls_lost();
    if (is_over(journal) && !all_are_over) {
      continue;
    }
    const std::int64_t now_ns = process.heartbeat_ns.value_or(0);
    analysis::add_traffic(status.per_second, journal->traffic().per_second(now_ns));
    status.longest_unfinished_ns = std::max(
        status.longest_unfinished_ns, now_ns - journal->digest().oldest_open_ns().value_or(now_ns));
  }
  std::ranges::sort(status.silent_ranks);
}

JobState JobWatch::state_of(const WatchedRun& watched, const report::LiveStatus& status) const {
  if (std::ranges::all_of(watched.journals, has_exited)) {
    return JobState::exited;
  }
  if (status.ranks_alive == 0) {
    return JobState::silent;
  }
  if (std::ranges::none_of(watched.journals, [this](auto* journal) { return is_alive(journal); })) {
    return JobState::unknown;
  }
  return status.per_second.empty() ? JobState::idle : JobState::running;
}

void JobWatch::add_verdict(const WatchedRun& watched, const analysis::Result& result,
                           const analysis::Options& options, report::LiveStatus& status) {
  if (std::ranges::count(watched.journals, run_member_, &FollowedJournal::path) == 0) {
    run_member_ = watched.journals.front()->path();
    judge_ = HangJudge(Duration(options_.analysis.stall_ns));
    ++runs_judged_;
    findings_.clear();
    verdict_.forget();
  }
  const Judgement judgement = judge_.judge(result, watched.journals, folder_);
  if (judgement == Judgement::hang) {
    findings_ = verdict_.of(result, options, watched.run, watched.journals);
  } else {
    verdict_.forget();
  }
  // While the blame is shifting, the last verdict stands.
  if (judgement == Judgement::no_hang) {
    findings_ = result.findings;
    std::erase_if(findings_, [&](const auto& finding) { return !ended_job(finding, result); });
  }
  status.findings = findings_;
  if (findings_.empty() && judgement == Judgement::unsure) {
    status.state = JobState::stalled;
  } else if (!findings_.empty() && status.ranks_alive > 0) {
    status.state = JobState::hung;
  }
}

}  // namespace nccltap::cli
