#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "analysis/options.h"
#include "analysis/run/runs.h"
#include "cli/watch/hang_judge.h"
#include "cli/watch/journal_folder.h"
#include "cli/watch/verdict.h"
#include "report/live.h"

namespace nccltap::cli {

// Follows the current run of a folder.
class JobWatch {
 public:
  struct Options {
    analysis::Options analysis;
    std::int64_t most_reread_bytes = 0;
    // Whether a run that was over before the watch began gets a verdict.
    bool judges_the_past = false;
  };

  JobWatch(const std::filesystem::path& folder, const Options& options);

  // Reads what is new. Gives nothing if `stop` was set meanwhile.
  [[nodiscard]] std::optional<report::LiveStatus> look(const std::atomic<bool>& stop);

  // How long ago the run's last process ended, or gave its last sign of life. Empty while one may
  // go on, and for a run that was over before the watch began.
  [[nodiscard]] std::optional<Duration> time_since_end() const { return time_since_end_; }
  [[nodiscard]] Duration patience() const { return folder_.patience(); }

 private:
  struct WatchedRun {
    analysis::Run run;
    // In the order of its sources.
    std::vector<FollowedJournal*> journals;
  };

  [[nodiscard]] std::optional<WatchedRun> current_run();
  [[nodiscard]] bool is_over(const FollowedJournal* journal) const;
  [[nodiscard]] bool is_alive(const FollowedJournal* journal) const;
  void describe(const WatchedRun& watched, report::LiveStatus& status);
  void add_processes(const WatchedRun& watched, report::LiveStatus& status) const;
  [[nodiscard]] report::JobState state_of(const WatchedRun& watched,
                                          const report::LiveStatus& status) const;
  void add_verdict(const WatchedRun& watched, const analysis::Result& result,
                   const analysis::Options& options, report::LiveStatus& status);

  std::string name_;
  Options options_;
  JournalFolder folder_;
  HangJudge judge_;
  LiveFindings verdict_;
  // One of the current run's journals.
  std::filesystem::path run_member_;
  int runs_judged_ = 0;
  std::vector<analysis::Finding> findings_;
  std::optional<Duration> time_since_end_;
};

}  // namespace nccltap::cli
