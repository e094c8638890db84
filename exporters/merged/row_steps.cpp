#include "exporters/merged/row_steps.h"

#include <algorithm>

#include "analysis/run/row_times.h"
#include "analysis/run/step_pattern.h"
#include "exporters/merged/selection.h"

namespace nccltap {

void RowSteps::note_row(const Process& process, const Row& row,
                        const analysis::Annotation& annotation) {
  const std::optional<Interval> launch = interval_of(process, row, annotation);
  if (!annotation.step || !launch || !analysis::was_launched(row)) {
    return;
  }
  std::vector<Mark>& steps = steps_[&process][global_rank_of(process, row)];
  if (steps.empty() || analysis::begins_marked_step(steps.back().step, *annotation.step)) {
    Mark next{.type = Mark::Type::step, .start_ns = launch->start_ns, .step = *annotation.step};
    if (!steps.empty()) {
      // Launches on different streams may overlap or overtake, and steps on one track must not.
      Mark& before = steps.back();
      next.start_ns = std::max(next.start_ns, before.start_ns + 1);
      const std::int64_t room = next.start_ns - before.start_ns;
      before.dur_ns = before.step + 1 == next.step ? room : std::min(before.dur_ns, room);
    }
    steps.push_back(next);
  }
  Mark& step = steps.back();
  step.dur_ns = std::max({step.dur_ns, launch->end_ns - step.start_ns, std::int64_t{1}});
  step.is_open = step.is_open || is_unfinished(row.status);
}

void RowSteps::write(const Process& process, ChromeWriter& writer) const {
  const auto found = steps_.find(&process);
  if (found == steps_.end()) {
    return;
  }
  for (const auto& [rank, steps] : found->second) {
    for (const Mark& step : steps) {
      writer.write_mark(process, rank, step);
    }
  }
}

}  // namespace nccltap
