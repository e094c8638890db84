#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "model/numbers.h"
#include "report/budget_bar.h"
#include "report/live.h"
#include "report/overview.h"
#include "report/sentences/findings.h"
#include "report/sentences/wording.h"
#include "report/table.h"
#include "report/terminal.h"

namespace nccltap::report {
namespace {

constexpr std::size_t kMostOperations = 12;
constexpr std::size_t kMostProblems = 3;

std::string time_of_day(std::int64_t unix_ns) {
  const std::time_t seconds = unix_ns / kSecond;
  std::tm date{};
  gmtime_r(&seconds, &date);
  std::array<char, 16> text{};
  std::strftime(text.data(), text.size(), "%T UTC", &date);
  return text.data();
}

std::string state_text(const LiveStatus& status) {
  if (status.is_past) {
    return "The newest run ended before this watch began: --once gives its verdict. Waiting for "
           "the next.";
  }
  switch (status.state) {
    case JobState::waiting:
      return "Waiting for a job's first NCCL call.";
    case JobState::unknown:
      return "Listening for the ranks' heartbeats.";
    case JobState::running:
      return "Running.";
    case JobState::idle:
      return "Alive, but no recorded call has ended lately.";
    case JobState::stalled:
      return "An operation has stalled. No verdict until every rank's file has caught up.";
    case JobState::hung:
      return "Hung.";
    case JobState::silent:
      return "No rank is heard from: the job was killed or is suspended.";
    case JobState::exited:
      break;
  }
  return "The job has ended.";
}

Style style_of(JobState state) {
  if (is_any_of(state, JobState::hung, JobState::silent)) {
    return Style::failed;
  }
  if (state == JobState::stalled) {
    return Style::costly;
  }
  return state == JobState::running ? Style::good : Style::heading;
}

std::string rank_counts_text(const LiveStatus& status) {
  std::string text = grouped_digits(status.ranks_alive) + " alive";
  if (status.ranks_exited > 0) {
    text += "; " + grouped_digits(status.ranks_exited) + " exited";
  }
  if (!status.silent_ranks.empty()) {
    text += "; silent: " + ranges_text(status.silent_ranks);
  }
  if (!status.missing_ranks.empty()) {
    text += "; no file: " + ranges_text(status.missing_ranks);
  }
  return text;
}

std::string calls_text(const LiveStatus& status) {
  std::string text = grouped_digits(calls_so_far(status)) + " so far";
  if (status.errors > 0) {
    text += "; " + grouped_digits(status.errors) + " failed";
  }
  if (status.calls_lost > 0) {
    text += "; " + grouped_digits(status.calls_lost) + " lost";
  }
  if (status.longest_unfinished_ns >= kSecond) {
    text += "; one unfinished for " + duration_text(status.longest_unfinished_ns);
  }
  return text;
}

std::string findings_text(const LiveStatus& status, Palette palette) {
  std::string text;
  for (const analysis::Finding& finding : status.findings) {
    text +=
        '\n' + palette(Style::heading, paragraph(heading_of(finding) + ". " + summary_of(finding)));
    for (const Labelled& detail : details_of(finding, {})) {
      text += paragraph(detail.label + ": " + detail.text, "  - ");
    }
  }
  return text;
}

std::optional<double> ratio(double part, double whole) {
  return whole > 0 ? std::optional(part / whole) : std::nullopt;
}

Table rates_table(const LiveStatus& status) {
  using Line = std::pair<analysis::TrafficKey, analysis::Traffic>;
  std::vector<Line> lines(status.per_second.begin(), status.per_second.end());
  std::ranges::stable_sort(lines, std::greater{}, [](const Line& line) {
    return std::pair(line.second.gpu_ns, line.second.calls);
  });
  lines.resize(std::min(lines.size(), kMostOperations));
  Table table{.title = fmt::format("Over all ranks, in the last {} s of their records",
                                   analysis::TrafficMeter::kRecentSeconds),
              .columns = {{"Operation", Align::left},
                          {"Comm size"},
                          {"Calls/s"},
                          {"Bytes/s"},
                          {"Mean time"},
                          {"Busbw GB/s"}}};
  for (const auto& [key, traffic] : lines) {
    table.rows.push_back({text_cell(std::string(name_of(key.op))), index_cell(key.comm_size),
                          number_cell(traffic.calls),
                          bytes_cell(static_cast<std::int64_t>(std::min(traffic.bytes, 1e18))),
                          duration_cell(ratio(traffic.gpu_ns, traffic.timed)),
                          number_cell(ratio(traffic.bus_bytes, traffic.bus_ns))});
  }
  return table;
}

Table lateness_table(const LiveStatus& status) {
  Table table{
      .title = "The ranks most waited for, in the newest calls",
      .caption =
          "Some rank is always the last to arrive. Only nccltap report says whether one is slow.",
      .columns = {{"Rank"}, {"Host", Align::left}, {"Late by"}, {"Times last"}, {"Others' time"}}};
  for (const LateRank& late : status.late_ranks) {
    table.rows.push_back({index_cell(late.rank), text_cell(late.host),
                          duration_cell(late.lateness_ns), count_cell(late.times_last),
                          share_cell(late.caused_wait_share)});
  }
  return table;
}

}  // namespace

std::string text_of(const LiveStatus& status, Palette palette) {
  std::string text =
      paragraph(time_of_day(status.time_ns) + ", " +
                (status.program.empty() ? "" : status.program + " in ") + status.folder);
  text += palette(style_of(status.state), paragraph(state_text(status)));
  if (status.state != JobState::waiting) {
    text += paragraph(rank_counts_text(status), "  Ranks  ");
    text += paragraph(calls_text(status), "  Calls  ");
  }
  for (std::size_t index = 0; index < std::min(status.problems.size(), kMostProblems); ++index) {
    text += paragraph("Cannot be read: " + status.problems[index], "  Note   ");
  }
  if (status.problems.size() > kMostProblems) {
    const auto more = static_cast<std::int64_t>(status.problems.size() - kMostProblems);
    text += paragraph("Nor can " + count_text(more, "other file") + '.', "  Note   ");
  }
  text += findings_text(status, palette);
  if (status.steps) {
    text += '\n' + budget_bar(*status.steps, status.budget, palette);
  }
  for (const Table& table : {rates_table(status), lateness_table(status)}) {
    if (!table.rows.empty()) {
      text += '\n' + text_of(table, palette);
    }
  }
  return text;
}

}  // namespace nccltap::report
