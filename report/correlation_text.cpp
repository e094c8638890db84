#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "report/correlation.h"
#include "report/sentences/correlation_notes.h"
#include "report/sentences/wording.h"
#include "report/tables.h"
#include "report/terminal.h"

namespace nccltap::report {
namespace {

using analysis::CorrelatedCall;
using analysis::CorrelatedLaunch;
using analysis::CorrelatedProfile;
using analysis::CorrelatedStep;
using analysis::Correlation;
using analysis::Join;
using analysis::Tally;

constexpr std::size_t kCommLetters = 7;

std::optional<double> exposed_share(const Tally& tally) {
  if (tally.exposure.busy_once_ns == 0) {
    return std::nullopt;
  }
  return static_cast<double>(tally.exposure.exposed_once_ns) /
         static_cast<double>(tally.exposure.busy_once_ns);
}

std::string counts_text(const Correlation& correlation) {
  const Tally& tally = correlation.tally;
  std::vector<std::string> ways;
  for (const Join how : {Join::payload, Join::time, Join::order}) {
    if (tally.joined_by(how) > 0) {
      ways.push_back(fmt::format("{} by {}", grouped_digits(tally.joined_by(how)), name_of(how)));
    }
  }
  if (tally.joined_by(Join::profile) > 0) {
    ways.emplace_back("by the profile's own ranges");
  }
  std::string text =
      fmt::format("{}: {} matched{}, {} unmatched.", count_text(tally.kernels, "NCCL kernel"),
                  grouped_digits(tally.matched()), ways.empty() ? "" : " (" + list_text(ways) + ")",
                  grouped_digits(tally.joined_by(Join::none)));
  if (tally.launches_without_kernel > 0) {
    text += fmt::format(" No kernel was found for {} of the run's launches in the profiled time.",
                        grouped_digits(tally.launches_without_kernel));
  }
  return text;
}

std::string exposure_text(const Tally& tally) {
  const std::optional<double> share = exposed_share(tally);
  if (!share) {
    return {};
  }
  return paragraph(fmt::format(
      "They ran for {} in all. {} of communication was exposed ({}), and {} hidden under compute.",
      duration_text(tally.exposure.kernel_ns), duration_text(tally.exposure.exposed_once_ns),
      percent_text(*share), duration_text(tally.hidden_ns())));
}

// As the profiler's own timeline counts.
Cell timeline_cell(const Profile& profile, std::optional<std::int64_t> time_ns) {
  if (!time_ns) {
    return {};
  }
  return text_cell(
      fmt::format("{:.6f} s", static_cast<double>(*time_ns - profile.origin_ns) / 1e9));
}

Cell measured_cell(std::int64_t kernels, std::int64_t nanoseconds) {
  return kernels > 0 ? duration_cell(nanoseconds) : Cell{};
}

void add_exposure_cells(const Tally& tally, std::vector<Cell>& row) {
  row.insert(row.end(), {measured_cell(tally.kernels, tally.exposure.kernel_ns),
                         measured_cell(tally.kernels, tally.exposure.exposed_once_ns),
                         share_cell(exposed_share(tally))});
}

Cell offset_cell(const CorrelatedProfile& entry) {
  if (!entry.clock || entry.own_rows != nullptr) {
    return {};
  }
  const std::int64_t offset_ns = entry.clock->offset_at(entry.profile.start_ns);
  return text_cell((offset_ns < 0 ? "-" : "+") + duration_text(std::abs(offset_ns)));
}

Table profiles_table(const Correlation& correlation, std::size_t most_rows) {
  Table table{.title = "Profiled processes",
              .columns = {{"Rank"},
                          {"Pid"},
                          {"Kernels"},
                          {"Matched"},
                          {"Kernel time"},
                          {"Exposed"},
                          {"Share"},
                          {"Our ranges"},
                          {"Clock offset"},
                          {"File", Align::left}}};
  for (const CorrelatedProfile& entry : leading(correlation.profiles, most_rows, table)) {
    std::vector<Cell> row{index_cell(entry.rank), index_cell(entry.profile.pid),
                          count_cell(entry.tally.kernels), count_cell(entry.tally.matched())};
    add_exposure_cells(entry.tally, row);
    row.push_back(entry.profile.ranges.empty() ? Cell{}
                                               : count_cell(std::ssize(entry.profile.ranges)));
    row.push_back(offset_cell(entry));
    row.push_back(text_cell(entry.profile.file.filename().string()));
    table.rows.push_back(std::move(row));
  }
  return table;
}

Table steps_table(const Correlation& correlation, std::size_t most_rows) {
  Table table{.title = "Steps",
              .caption =
                  "Sums over the profiled processes, the most exposed first. At is the "
                  "step's first launch on the timeline of the worst rank's profile.",
              .columns = {{"Step"},
                          {"Processes"},
                          {"Kernels"},
                          {"Kernel time"},
                          {"Exposed"},
                          {"Share"},
                          {"Worst rank"},
                          {"At"}}};
  std::vector<CorrelatedStep> steps = correlation.steps;
  std::ranges::stable_sort(steps, std::greater(), [](const CorrelatedStep& step) {
    return step.tally.exposure.exposed_once_ns;
  });
  for (const CorrelatedStep& step : leading(steps, most_rows, table)) {
    const CorrelatedProfile& worst = correlation.profiles[step.most_exposed];
    std::vector<Cell> row{index_cell(step.step), count_cell(step.processes),
                          count_cell(step.tally.kernels)};
    add_exposure_cells(step.tally, row);
    row.push_back(index_cell(worst.rank));
    row.push_back(timeline_cell(worst.profile, step.start_ns));
    table.rows.push_back(std::move(row));
  }
  return table;
}

std::vector<Cell> launch_row(const CorrelatedProfile& entry, const CorrelatedLaunch& launch) {
  const CorrelatedCall& first = launch.calls.front();
  std::optional<std::int64_t> bytes;
  for (const CorrelatedCall& call : launch.calls) {
    if (call.bytes) {
      bytes = bytes.value_or(0);
      analysis::add_to(*bytes, *call.bytes);
    }
  }
  const std::size_t more = launch.calls.size() - 1;
  const std::int64_t kernels = std::ssize(launch.kernels);
  return {index_cell(first.rank),
          index_cell(first.rank ? std::nullopt : entry.profile.pid),
          index_cell(first.id),
          index_cell(launch.step),
          text_cell(more > 0 ? fmt::format("{} +{}", first.op, more) : first.op),
          text_cell(first.comm ? name_of_comm(*first.comm).substr(0, kCommLetters) : ""),
          index_cell(first.seq),
          bytes_cell(bytes),
          timeline_cell(entry.profile,
                        launch.when ? std::optional(launch.when->start_ns) : std::nullopt),
          measured_cell(kernels, launch.exposure.kernel_ns),
          entry.own_rows == nullptr ? duration_cell(first.gpu_dur_ns) : Cell{},
          measured_cell(kernels, launch.exposure.exposed_ns),
          index_cell(first.annotation.last_rank)};
}

Table operations_table(const Correlation& correlation, std::size_t most_rows) {
  Table table{.title = "Operations",
              .caption =
                  "The most exposed first. At is on the profile's timeline, and Last is the "
                  "last rank to arrive.",
              .columns = {{"Rank"},
                          {"Pid"},
                          {"Id"},
                          {"Step"},
                          {"Operation", Align::left},
                          {"Comm", Align::left},
                          {"Seq"},
                          {"Size"},
                          {"At"},
                          {"Kernel"},
                          {"Ours"},
                          {"Exposed"},
                          {"Last"}}};
  std::vector<OperationLine> lines = lines_of(correlation);
  std::erase_if(lines,
                [](const OperationLine& line) { return line.call != line.launch->calls.data(); });
  std::ranges::stable_sort(lines, std::greater(), [](const OperationLine& line) {
    return std::pair(line.launch->exposure.exposed_ns, line.call->gpu_dur_ns);
  });
  for (const OperationLine& line : leading(lines, most_rows, table)) {
    table.rows.push_back(launch_row(*line.entry, *line.launch));
  }
  return table;
}

}  // namespace

std::string text_of(const Correlation& correlation, std::size_t most_rows) {
  std::string text = paragraph(counts_text(correlation)) + exposure_text(correlation.tally);
  for (const std::string& note : notes_on(correlation)) {
    text += paragraph(note, "Note: ");
  }
  for (Table table : {profiles_table(correlation, most_rows), steps_table(correlation, most_rows),
                      operations_table(correlation, most_rows)}) {
    if (!table.rows.empty()) {
      table.drop_empty_columns();
      text += '\n' + text_of(table);
    }
  }
  return text;
}

}  // namespace nccltap::report
