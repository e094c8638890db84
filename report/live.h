#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/finding.h"
#include "analysis/profiles/traffic_meter.h"
#include "analysis/result.h"
#include "report/palette.h"

// A running job at one moment, for people, for scripts and for Prometheus.
namespace nccltap::report {

enum class JobState : std::uint8_t {
  waiting,  // There is no journal yet.
  unknown,  // It is too early to tell whether its ranks are alive.
  running,
  idle,
  stalled,  // It looks hung, but some rank's file may be behind.
  hung,
  silent,  // No rank is heard from, and not all have exited.
  exited,
};

// The enumerator's own name.
[[nodiscard]] std::string_view name_of(JobState state);
// Keeps the model's overloads visible in this namespace.
using nccltap::name_of;

struct LateRank {
  int rank = 0;
  std::string host;
  // How long after the median member it reaches its collectives.
  std::optional<std::int64_t> lateness_ns;
  std::int64_t times_last = 0;
  // The part of the other ranks' time that they stand still in the steps in which it is the
  // slowest.
  std::optional<double> caused_wait_share;
};

struct LiveStatus {
  std::string folder;
  std::int64_t time_ns = 0;
  // This is the watch's last word.
  bool is_final = false;
  std::int64_t bytes_read = 0;
  // What could not be read, a sentence each.
  std::vector<std::string> problems;

  JobState state = JobState::waiting;
  // The run was over before the watch began.
  bool is_past = false;
  std::string program;
  // Which of the runs that this watch has judged, from 1.
  int run = 0;
  int ranks_alive = 0;
  int ranks_exited = 0;
  std::vector<int> silent_ranks;
  std::vector<int> missing_ranks;
  // The hang and the mismatch that it follows from, or the failure that ended the job.
  std::vector<analysis::Finding> findings;

  // Of the newest calls.
  std::optional<analysis::Steps> steps;
  std::optional<analysis::Budget> budget;

  analysis::TrafficTable totals;
  analysis::TrafficTable per_second;
  std::int64_t errors = 0;
  std::int64_t calls_lost = 0;
  std::int64_t longest_unfinished_ns = 0;
  // The few that are most waited for, which does not make them slow.
  std::vector<LateRank> late_ranks;
};

[[nodiscard]] inline std::int64_t calls_so_far(const LiveStatus& status) {
  double calls = 0;
  for (const auto& [key, traffic] : status.totals) {
    calls += traffic.calls;
  }
  return static_cast<std::int64_t>(calls);
}

[[nodiscard]] std::string text_of(const LiveStatus& status, Palette palette);

// One object on one line, with its line break.
[[nodiscard]] std::string json_line_of(const LiveStatus& status);
[[nodiscard]] std::string json_line_of(const analysis::Finding& finding, const LiveStatus& status);

// Prometheus' text format, as node-exporter's text file collector takes it.
[[nodiscard]] std::string prometheus_text_of(const LiveStatus& status);

}  // namespace nccltap::report
