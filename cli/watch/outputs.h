#pragma once

#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "cli/watch/followed_journal.h"
#include "report/live.h"

namespace nccltap::cli {

// Standard output: redrawn on a terminal, and appended to otherwise.
class Display {
 public:
  // Without an interval it takes one that suits where the output goes.
  Display(std::optional<Duration> interval, bool may_redraw);

  // Shows it if the interval is over, the state or the verdict has changed, or it is final.
  void offer(const report::LiveStatus& status);

 private:
  bool redraws_;
  Duration interval_;
  std::optional<Clock::time_point> shown_at_;
  report::JobState state_ = report::JobState::waiting;
  std::vector<std::pair<analysis::Cause, std::vector<int>>> blame_;
};

// A text file for node-exporter, which is always whole.
class MetricsFile {
 public:
  // Throws std::system_error if it cannot be written.
  explicit MetricsFile(std::filesystem::path path);

  // A full disk must not end the watch, nor hide a hang, so a failure is only told.
  void write(const report::LiveStatus& status);
  [[nodiscard]] bool is_failing() const { return is_failing_; }

 private:
  std::filesystem::path path_;
  bool is_failing_ = false;
};

}  // namespace nccltap::cli
