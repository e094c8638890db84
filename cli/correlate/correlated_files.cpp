#include "cli/correlate/correlated_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "analysis/analyse.h"
#include "console/console.h"
#include "exporters/chrome.h"
#include "exporters/merged/drawing.h"
#include "exporters/merged/nearest_rows.h"
#include "exporters/text.h"
#include "report/correlation.h"
#include "report/table.h"

namespace nccltap::cli {
namespace {

using analysis::CorrelatedCall;
using analysis::CorrelatedLaunch;
using analysis::CorrelatedProfile;
using analysis::Period;
using analysis::ProfileClock;

ProfileClock host_clock_of(const CorrelatedProfile& entry) {
  std::vector<ProfileClock::Sample> samples;
  for (const CorrelatedLaunch& launch : entry.launches) {
    const std::optional<std::int64_t> offset_ns = launch.calls.front().annotation.clock_offset_ns;
    if (launch.when && offset_ns) {
      samples.push_back({launch.when->start_ns, *offset_ns});
    }
  }
  return ProfileClock(std::move(samples));
}

// One profiled process, placed on the aligned clock.
class ProfileDrawing {
 public:
  ProfileDrawing(const CorrelatedProfile& entry, bool only_around_launches)
      : entry_(entry),
        to_process_(entry.clock.value_or(ProfileClock())),
        to_aligned_(host_clock_of(entry)),
        stand_in_{.host = entry.profile.host, .pid = entry.profile.pid},
        shown_{entry.profile.start_ns, entry.profile.end_ns} {
    if (only_around_launches) {
      std::swap(shown_.start_ns, shown_.end_ns);
    }
    for (const CorrelatedLaunch& launch : entry.launches) {
      if (launch.when) {
        shown_ = {std::min(shown_.start_ns, launch.when->start_ns),
                  std::max(shown_.end_ns, launch.when->end_ns)};
      }
      if (!launch.kernels.empty() && launch.calls.front().rank) {
        const int device = entry.profile.nccl_kernels[launch.kernels.front()].device;
        rank_of_device_.try_emplace(device, launch.calls.front().rank);
      }
    }
  }

  [[nodiscard]] std::int64_t earliest_ns() const { return aligned(entry_.profile.start_ns); }
  [[nodiscard]] Period shown() const { return {aligned(shown_.start_ns), aligned(shown_.end_ns)}; }

  void draw(ChromeWriter& writer) const {
    for (const ProfiledKernel& kernel : entry_.profile.compute_kernels) {
      if (kernel.end_ns >= shown_.start_ns && kernel.start_ns <= shown_.end_ns) {
        draw_kernel(writer, kernel, {});
      }
    }
    for (const CorrelatedLaunch& launch : entry_.launches) {
      for (const std::size_t index : launch.kernels) {
        draw_kernel(writer, entry_.profile.nccl_kernels[index],
                    arguments_of(launch, entry_.exposures[index]));
      }
    }
  }

 private:
  [[nodiscard]] std::int64_t aligned(std::int64_t time_ns) const {
    return to_process_.convert(time_ns) + to_aligned_.offset_at(time_ns);
  }

  static std::string arguments_of(const CorrelatedLaunch& launch, const analysis::Exposure& own) {
    const CorrelatedCall& call = launch.calls.front();
    std::string members = fmt::format(R"("exposed_ns":{})", own.exposed_ns);
    const auto add_number = [&](std::string_view key, std::optional<std::int64_t> value) {
      members += value ? fmt::format(R"(,"{}":{})", key, *value) : "";
    };
    const auto add_text = [&](std::string_view key, std::string_view text) {
      members += text.empty() ? "" : fmt::format(R"(,"{}":{})", key, json_string(text));
    };
    add_number("id", call.id);
    add_text("op", call.op);
    add_text("comm", call.comm ? name_of_comm(*call.comm) : "");
    add_number("seq", call.seq);
    add_number("step", launch.step);
    add_number("last_rank", call.annotation.last_rank);
    add_text("matched_by", name_of(launch.how));
    return members;
  }

  void draw_kernel(ChromeWriter& writer, const ProfiledKernel& kernel,
                   std::string_view arguments) const {
    const auto rank = rank_of_device_.find(kernel.device);
    writer.write_kernel(entry_.process != nullptr ? *entry_.process : stand_in_,
                        {.rank = rank != rank_of_device_.end() ? rank->second : entry_.rank,
                         .device = kernel.device,
                         .stream = kernel.stream,
                         .name = entry_.profile.names[kernel.name],
                         .start_ns = aligned(kernel.start_ns),
                         .duration_ns = kernel.end_ns - kernel.start_ns,
                         .arguments = arguments});
  }

  const CorrelatedProfile& entry_;
  ProfileClock to_process_;
  ProfileClock to_aligned_;
  Process stand_in_;
  Period shown_;
  // One process may hold several ranks.
  std::map<int, std::optional<int>> rank_of_device_;
};

// Sorted, and apart.
std::vector<Period> times_shown(const std::deque<ProfileDrawing>& drawings) {
  std::vector<Period> windows;
  windows.reserve(drawings.size());
  for (const ProfileDrawing& drawing : drawings) {
    windows.push_back(drawing.shown());
  }
  std::ranges::sort(windows, {}, &Period::start_ns);
  std::vector<Period> merged;
  for (const Period& window : windows) {
    if (merged.empty() || window.start_ns > merged.back().end_ns) {
      merged.push_back(window);
    }
    merged.back().end_ns = std::max(merged.back().end_ns, window.end_ns);
  }
  return merged;
}

struct CallsShown {
  std::vector<std::unique_ptr<KeptRow>> rows;
  std::int64_t left_out = 0;
};

CallsShown calls_during(const analysis::Run& run, const std::vector<Period>& windows,
                        std::size_t most_calls) {
  NearestRows nearest(windows.front().start_ns, most_calls);
  std::int64_t offered = 0;
  visit_rows(run, [&](const Process& process, const Row& row, const auto& annotation) {
    const std::optional<Interval> interval = interval_of(process, row, annotation);
    if (!interval) {
      return;
    }
    const std::int64_t called_ns = row.host_start_ns
                                       ? *row.host_start_ns + annotation.clock_offset_ns.value_or(0)
                                       : interval->start_ns;
    const auto window = std::ranges::lower_bound(
        windows, std::min(called_ns, interval->start_ns) - analysis::kProfileTolerance, {},
        &Period::end_ns);
    if (window != windows.end() && window->start_ns <= interval->end_ns) {
      ++offered;
      nearest.offer(process, row, annotation);
    }
  });
  CallsShown calls{std::move(nearest).take()};
  calls.left_out = offered - std::ssize(calls.rows);
  return calls;
}

}  // namespace

void write_correlated_csv(const analysis::Correlation& correlation, OutputFile& file) {
  const auto write_line = [&](const std::vector<report::CorrelationColumn>& fields,
                              const auto& write_cell) {
    for (const report::CorrelationColumn& field : fields) {
      write_cell(field);
      file.write(&field == &fields.back() ? "\r\n" : ",");
    }
  };
  const std::vector<report::OperationLine> lines = report::lines_of(correlation);
  write_line(lines.front().fields(),
             [&](const report::CorrelationColumn& field) { file.write(field.name); });
  for (const report::OperationLine& line : lines) {
    write_line(line.fields(), [&](const report::CorrelationColumn& field) {
      if (const auto* number = std::get_if<std::int64_t>(&field.value)) {
        file.write_number(*number);
      } else if (const auto* text = std::get_if<std::string>(&field.value)) {
        file.write(csv_field(*text));
      }
    });
  }
}

void write_correlated_trace(const analysis::Correlation& correlation, const TraceLimits& limits,
                            OutputFile& file) {
  std::deque<ProfileDrawing> drawings;
  std::int64_t earliest_ns = std::numeric_limits<std::int64_t>::max();
  for (const CorrelatedProfile& entry : correlation.profiles) {
    if (!entry.launches.empty()) {
      earliest_ns = std::min(
          earliest_ns, drawings.emplace_back(entry, limits.only_around_launches).earliest_ns());
    }
  }
  CallsShown calls;
  if (correlation.run != nullptr) {
    calls = calls_during(*correlation.run, times_shown(drawings), limits.most_calls);
  }
  for (const auto& kept : calls.rows) {
    const std::int64_t start_ns = kept->interval.start_ns;
    const std::int64_t shift_ns = kept->annotation.clock_offset_ns.value_or(0);
    earliest_ns =
        std::min({earliest_ns, start_ns,
                  kept->copy.row().host_start_ns.value_or(start_ns - shift_ns) + shift_ns});
  }

  // A whole second before everything, since Perfetto drops events at negative times.
  ChromeWriter writer(file, (earliest_ns / kSecond - 1) * kSecond);
  if (correlation.run != nullptr) {
    MergedDrawing merged(analysis::analyse(*correlation.run), writer);
    for (const auto& kept : calls.rows) {
      merged.write_row(*kept->process, kept->copy.row(), kept->annotation);
    }
    calls.left_out +=
        merged.finish(correlation.run->sources, /*is_excerpt=*/true, limits.most_calls);
  }
  for (const ProfileDrawing& drawing : drawings) {
    drawing.draw(writer);
  }
  std::string note;
  if (calls.left_out > 0) {
    note = fmt::format(
        "To stay small enough to open, this trace leaves out {} calls and ranges of the "
        "profiled time. Choose a part with --step, or raise --max-calls.",
        report::grouped_digits(calls.left_out));
    tell(note);
  }
  writer.finish(note);
}

}  // namespace nccltap::cli
