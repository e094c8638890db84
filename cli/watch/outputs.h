#pragma once

#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "cli/watch/finding_hook.h"
#include "cli/watch/followed_journal.h"
#include "report/live.h"

namespace nccltap::cli {

// Standard output: redrawn on a screen, and appended to otherwise.
class Display {
 public:
  enum class Form : std::uint8_t { screen, text, json };

  // Without an interval it takes one that suits where the output goes.
  Display(std::optional<Duration> interval, Form form);

  // Shows it if the interval is over, the state or the verdict has changed, or it is final.
  void offer(const report::LiveStatus& status);

 private:
  Form form_;
  Duration interval_;
  std::optional<Clock::time_point> shown_at_;
  report::JobState state_ = report::JobState::waiting;
  std::vector<std::pair<analysis::Cause, Demand>> blame_;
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
