#include "exporters/merged/trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <set>
#include <string>
#include <utility>

#include "console/console.h"
#include "exporters/chrome.h"
#include "exporters/merged/drawing.h"
#include "exporters/merged/nearest_rows.h"
#include "exporters/process_files.h"
#include "model/numbers.h"
#include "report/overview.h"
#include "report/table.h"

namespace nccltap {
namespace {

using analysis::Annotation;
using analysis::Result;

// More than this cannot be taken in by eye, and would leave each rank only a moment.
constexpr std::size_t kMostRanks = 64;
constexpr std::size_t kFromEachList = 8;

// The ranks that the findings name, some of each of their parties, and an even spread of the rest.
std::set<int> ranks_worth_showing(const Result& result) {
  std::set<int> ranks;
  const auto add_some = [&ranks](const std::vector<int>& list) {
    for (std::size_t index = 0; index < std::min(list.size(), kFromEachList); ++index) {
      if (ranks.size() < kMostRanks / 2) {
        ranks.insert(list[index]);
      }
    }
  };
  for (const analysis::Finding& finding : result.findings) {
    add_some(finding.ranks);
    for (const analysis::Party& party : finding.parties) {
      add_some(party.ranks);
    }
  }
  const std::size_t spread = kMostRanks - ranks.size();
  for (std::size_t index = 0; index < spread; ++index) {
    ranks.insert(result.ranks[index * result.ranks.size() / spread].rank);
  }
  return ranks;
}

struct Focus {
  std::int64_t time_ns = 0;
  std::string description;
};

Focus focus_of(const Result& result) {
  for (const analysis::Finding& finding : result.findings) {
    if (finding.time_ns) {
      return {*finding.time_ns, fmt::format("around the start of the {}", name_of(finding.kind))};
    }
  }
  const analysis::Coverage& coverage = result.coverage;
  return {coverage.start_ns.value_or(0) + coverage.duration_ns.value_or(0), "nearest to the end"};
}

// A whole second before everything, since Perfetto drops events at negative times.
std::int64_t origin_of(const analysis::Run& run, const Result& result) {
  std::optional<std::int64_t> earliest = result.coverage.start_ns;
  const auto consider = [&earliest](std::optional<std::int64_t> time_ns) {
    if (time_ns && (!earliest || *time_ns < *earliest)) {
      earliest = time_ns;
    }
  };
  consider(run.start_ns);
  for (RowSource* source : run.sources) {
    source->rewind();
    if (const Row* first = source->next()) {
      consider(first->host_start_ns);
    }
    if (earliest) {
      earliest = earliest_time(*source, *earliest);
    }
  }
  std::int64_t least_offset_ns = 0;
  for (const analysis::ClockAlignment& clock : result.clocks) {
    least_offset_ns = std::min(least_offset_ns, clock.offset_ns.value_or(0));
  }
  return ((earliest.value_or(0) + least_offset_ns) / kSecond - 1) * kSecond;
}

class TraceExport {
 public:
  TraceExport(const analysis::Run& run, const Result& result, const Selection& selection,
              OutputFile& file)
      : run_(run),
        result_(result),
        selection_(selection),
        filter_(selection, run, result.coverage.start_ns.value_or(0)),
        writer_(file, origin_of(run, result)),
        drawing_(result, writer_) {}

  void write_all();
  void write_at_most(std::size_t most_calls);
  void finish(std::size_t most_marks);

 private:
  bool counts_as_selected(const Process& process, const Row& row, const Annotation& annotation);

  const analysis::Run& run_;
  const Result& result_;
  const Selection& selection_;
  RowFilter filter_;
  ChromeWriter writer_;
  MergedDrawing drawing_;
  std::int64_t in_run_ = 0;
  std::int64_t selected_ = 0;
  // What the size limit left out.
  std::string cut_;
};

bool TraceExport::counts_as_selected(const Process& process, const Row& row,
                                     const Annotation& annotation) {
  const bool passes = filter_.passes(process, row, annotation);
  ++in_run_;
  selected_ += passes ? 1 : 0;
  return passes;
}

void TraceExport::write_all() {
  visit_rows(run_, [this](const Process& process, const Row& row, const Annotation& annotation) {
    if (counts_as_selected(process, row, annotation)) {
      drawing_.write_row(process, row, annotation);
    }
  });
}

void TraceExport::write_at_most(std::size_t most_calls) {
  const bool user_chose = selection_.splits_ranks() || !selection_.ranks.empty();
  const bool too_many_ranks = !user_chose && result_.ranks.size() > kMostRanks;
  const std::set<int> ranks = too_many_ranks ? ranks_worth_showing(result_) : std::set<int>{};
  const Focus focus = focus_of(result_);
  NearestRows nearest(focus.time_ns, most_calls);
  visit_rows(run_, [&](const Process& process, const Row& row, const Annotation& annotation) {
    if (counts_as_selected(process, row, annotation) &&
        (ranks.empty() || ranks.contains(global_rank_of(process, row).value_or(-1)))) {
      nearest.offer(process, row, annotation);
    }
  });

  const auto rows = std::move(nearest).take();
  Interval shown{std::numeric_limits<std::int64_t>::max(), 0};
  for (const auto& kept : rows) {
    drawing_.write_row(*kept->process, kept->copy.row(), kept->annotation);
    shown.start_ns = std::min(shown.start_ns, kept->interval.start_ns);
    shown.end_ns = std::max(shown.end_ns, kept->interval.end_ns);
  }
  if (std::ssize(rows) == selected_) {
    return;
  }
  cut_ = fmt::format("To stay small enough to open, this trace leaves out {} of {} calls. ",
                     report::grouped_digits(selected_ - std::ssize(rows)),
                     report::grouped_digits(selected_));
  cut_ += fmt::format("It shows those {}, from {} to {}", focus.description,
                      report::time_in_run(result_, shown.start_ns),
                      report::time_in_run(result_, shown.end_ns));
  if (!ranks.empty()) {
    cut_ += fmt::format(", on {} of the {} ranks", ranks.size(), result_.ranks.size());
  }
  cut_ += ". Choose others with --rank, --comm, --step, --from and --to, or raise --max-calls.";
}

void TraceExport::finish(std::size_t most_marks) {
  if (selected_ == 0) {
    throw InputError("no call of the run is selected");
  }
  const bool is_excerpt = selection_.splits_ranks() || !cut_.empty();
  if (const std::int64_t left_out = drawing_.finish(run_.sources, is_excerpt, most_marks);
      left_out > 0) {
    cut_ += fmt::format("{}It leaves out the last {} ranges and readings: raise --max-calls.",
                        cut_.empty() ? "" : " ", report::grouped_digits(left_out));
  }
  std::string note = cut_;
  if (selected_ < in_run_) {
    note = fmt::format("{} of the run's {} calls were selected.{}{}",
                       report::grouped_digits(selected_), report::grouped_digits(in_run_),
                       cut_.empty() ? "" : " ", cut_);
  }
  writer_.finish(note);
  if (!cut_.empty()) {
    tell(cut_);
  }
}

}  // namespace

void write_merged_trace(const Input& input, std::size_t run, const Selection& selection,
                        std::size_t most_calls, OutputFile& file) {
  const Result result = input.analyse(run).result;
  TraceExport trace(input.runs()[run], result, selection, file);
  if (std::cmp_less_equal(result.coverage.ops + result.coverage.setup_calls, most_calls)) {
    trace.write_all();
  } else {
    trace.write_at_most(most_calls);
  }
  trace.finish(most_calls);
}

}  // namespace nccltap
