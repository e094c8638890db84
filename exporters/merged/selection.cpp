#include "exporters/merged/selection.h"

#include <algorithm>
#include <string>

#include "console/console.h"
#include "console/errors.h"
#include "model/comm_name.h"

namespace nccltap {
namespace {

// Several communicators may share a name, but the beginning of an id must be one's alone.
std::set<CommId> communicators_called(const std::string& wanted, const analysis::Run& run) {
  std::set<CommId> by_name;
  std::set<CommId> by_id;
  for (const RowSource* source : run.sources) {
    for (const Communicator& communicator : source->process().communicators) {
      if (!wanted.empty() && is_any_of(wanted, communicator.name, own_name_in(communicator.name))) {
        by_name.insert(communicator.id);
      } else if (!wanted.empty() && name_of_comm(communicator.id).starts_with(wanted)) {
        by_id.insert(communicator.id);
      }
    }
  }
  if (!by_name.empty()) {
    return by_name;
  }
  if (by_id.size() != 1) {
    throw UsageError("--comm: " + std::string(by_id.empty() ? "no" : "more than one") +
                     " communicator matches '" + wanted + "'; the report lists them");
  }
  return by_id;
}

}  // namespace

bool Selection::has_a_rank_of(const Process& process) const {
  const auto is_selected = [this](std::optional<int> rank) {
    return rank && ranks.contains(*rank);
  };
  return ranks.empty() || is_selected(process.rank) ||
         std::ranges::any_of(process.communicators, is_selected, &Communicator::global_rank);
}

std::optional<Interval> interval_of(const Process& process, const Row& row,
                                    const analysis::Annotation& annotation) {
  Interval interval;
  if (row.gpu_start_ns) {
    interval = {*row.gpu_start_ns, *row.gpu_start_ns + row.gpu_dur_ns.value_or(0)};
  } else if (row.launch_return_ns && moves_data(row.kind)) {
    interval = {*row.launch_return_ns, *row.launch_return_ns};
  } else if (row.host_start_ns) {
    interval = {*row.host_start_ns, *row.host_start_ns + row.host_dur_ns.value_or(0)};
  } else {
    return std::nullopt;
  }
  if (is_unfinished(row.status)) {
    interval.end_ns = std::max(interval.end_ns, process.heartbeat_ns.value_or(0));
  }
  const std::int64_t offset_ns = annotation.clock_offset_ns.value_or(0);
  return Interval{interval.start_ns + offset_ns, interval.end_ns + offset_ns};
}

MergedColumns columns_of(const analysis::Annotation& annotation) {
  return {.clock_offset_ns = annotation.clock_offset_ns,
          .wait_ns = annotation.wait_ns,
          .transfer_ns = annotation.transfer_ns,
          .last_rank = annotation.last_rank,
          .step = annotation.step};
}

RowFilter::RowFilter(const Selection& selection, const analysis::Run& run, std::int64_t start_ns)
    : selection_(selection), start_ns_(start_ns) {
  for (const std::string& wanted : selection.communicators) {
    communicators_.merge(communicators_called(wanted, run));
  }
}

bool RowFilter::passes(const Process& process, const Row& row,
                       const analysis::Annotation& annotation) const {
  const auto allows = [](const NumberSet& set, std::optional<std::int64_t> number) {
    return set.empty() || (number && set.contains(*number));
  };
  const bool on_communicator = (row.comm != nullptr && communicators_.contains(row.comm->id)) ||
                               (annotation.comm && communicators_.contains(*annotation.comm));
  return allows(selection_.ranks, global_rank_of(process, row)) &&
         allows(selection_.steps, annotation.step) && (communicators_.empty() || on_communicator) &&
         (!selection_.has_times() || is_in_time(interval_of(process, row, annotation)));
}

bool RowFilter::is_in_time(const std::optional<Interval>& interval) const {
  if (!interval) {
    return false;
  }
  const bool too_early = selection_.from_ns && interval->end_ns < start_ns_ + *selection_.from_ns;
  const bool too_late = selection_.to_ns && interval->start_ns > start_ns_ + *selection_.to_ns;
  return !too_early && !too_late;
}

void visit_rows(const analysis::Run& run, const analysis::RowVisitor& visit) {
  ProgressBar progress("Exporting");
  analysis::annotate(run, {.progress = [&progress](double done) { progress.show(done); }}, visit);
}

}  // namespace nccltap
