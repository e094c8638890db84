#include "exporters/merged/placed_rows.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/run/row_times.h"

namespace nccltap {
namespace {

using analysis::plausible;

// On its own host's clock.
std::optional<Interval> own_interval_of(const Process& process, const Row& row) {
  const std::optional<std::int64_t> called = plausible(row.host_start_ns);
  Interval interval;
  if (plausible(row.gpu_start_ns)) {
    const analysis::GpuSpan span = analysis::gpu_span_of(row);
    interval = {span.arrival, span.end};
  } else if (called) {
    const std::int64_t returned = *called + plausible(row.host_dur_ns).value_or(0);
    interval = {*called, std::max(returned, plausible(row.launch_return_ns).value_or(0))};
  } else {
    return std::nullopt;
  }
  if (is_unfinished(row.status)) {
    interval.end_ns = std::max(interval.end_ns, plausible(process.heartbeat_ns).value_or(0));
  }
  return interval;
}

}  // namespace

PlacedRows::PlacedRows(const Input& input, std::size_t run, const Selection& selection)
    : run_(input.runs()[run]),
      layout_(run_),
      filter_(selection, run_,
              selection.has_times() ? input.analyse(run).result.coverage.start_ns.value_or(0) : 0) {
}

std::optional<int> PlacedRows::number_of_group(int group) const {
  return layout_.groups[group].adopted ? std::nullopt : std::optional(group + 1);
}

void PlacedRows::visit(const Visitor& visit) const {
  std::unordered_map<const Process*, int> sources;
  for (int source = 0; source < std::ssize(layout_.sources); ++source) {
    sources[&layout_.sources[source]->process()] = source;
  }
  bool any_selected = false;
  visit_rows(run_,
             [&](const Process& process, const Row& row, const analysis::Annotation& annotation) {
               if (filter_.passes(process, row, annotation)) {
                 any_selected = true;
                 const analysis::RowOwner owner = layout_.owner_of(sources.at(&process), row);
                 visit(owner.rank, row, placement_of(owner, row, annotation));
               }
             });
  if (!any_selected) {
    throw InputError("no call of the run is selected");
  }
}

Placement PlacedRows::placement_of(analysis::RowOwner owner, const Row& row,
                                   const analysis::Annotation& annotation) const {
  Placement placement{.rank = layout_.ranks[owner.rank].global,
                      .comm = annotation.comm,
                      .clock_offset_ns = annotation.clock_offset_ns,
                      .wait_ns = annotation.wait_ns,
                      .transfer_ns = annotation.transfer_ns,
                      .last_rank = annotation.last_rank,
                      .step = annotation.step};
  if (owner.endpoint != analysis::kNobody) {
    const analysis::ProcessGroup& group = layout_.group_of(owner.endpoint);
    placement.group = number_of_group(layout_.endpoints[owner.endpoint].group);
    placement.root_rank = row.root ? layout_.global_in(group, *row.root) : std::nullopt;
    placement.peer_rank = row.peer ? layout_.global_in(group, *row.peer) : std::nullopt;
  }
  if (const std::optional<Interval> own = own_interval_of(layout_.process_of(owner.rank), row)) {
    // The analysis knows where a call's late return was not a late arrival.
    const bool is_split = annotation.wait_ns && annotation.transfer_ns;
    placement.duration_ns =
        is_split ? *annotation.wait_ns + *annotation.transfer_ns : own->end_ns - own->start_ns;
    placement.start_ns =
        own->end_ns - placement.duration_ns + annotation.clock_offset_ns.value_or(0);
  }
  return placement;
}

}  // namespace nccltap
