#include "exporters/merged/trace_marks.h"

#include <algorithm>
#include <cmath>

namespace nccltap {

void TraceMarks::note_row(const Process& process, const Row& row,
                          const analysis::Annotation& annotation) {
  row_steps_.note_row(process, row, annotation);
  if (!row.host_start_ns) {
    return;
  }
  const Point point{.time_ns = *row.host_start_ns,
                    .shift_ns = annotation.clock_offset_ns.value_or(0)};
  Extent& extent = extents_.try_emplace(&process, Extent{point, point}).first->second;
  extent.first = point.time_ns < extent.first.time_ns ? point : extent.first;
  extent.last = point.time_ns > extent.last.time_ns ? point : extent.last;
  const std::int64_t end_ns =
      is_unfinished(row.status) ? process.heartbeat_ns.value_or(point.time_ns) : point.time_ns;
  extent.end_ns = std::max(extent.end_ns, end_ns);
}

// One rising line for starts and ends alike, so that ranges still nest.
std::int64_t TraceMarks::Extent::aligned(std::int64_t time_ns) const {
  if (last.time_ns == first.time_ns) {
    return time_ns + first.shift_ns;
  }
  const double share =
      static_cast<double>(std::clamp(time_ns, first.time_ns, last.time_ns) - first.time_ns) /
      static_cast<double>(last.time_ns - first.time_ns);
  return time_ns + first.shift_ns +
         std::llround(share * static_cast<double>(last.shift_ns - first.shift_ns));
}

std::int64_t TraceMarks::write(std::span<RowSource* const> sources, bool is_excerpt,
                               std::size_t most, ChromeWriter& writer) const {
  std::int64_t left_out = 0;
  for (const RowSource* source : sources) {
    const auto found = extents_.find(&source->process());
    if (found == extents_.end()) {
      row_steps_.write(source->process(), writer);
      continue;
    }
    const Extent& extent = found->second;
    std::size_t room = most / extents_.size();
    bool marks_steps = false;
    source->for_each_mark([&](Mark mark) {
      marks_steps = marks_steps || mark.type == Mark::Type::step;
      const std::int64_t end_ns = mark.start_ns + mark.dur_ns;
      if (is_excerpt && (end_ns < extent.first.time_ns || mark.start_ns > extent.end_ns)) {
        return;
      }
      // The open ones come last, and say where a hung job is.
      if (room == 0 && !mark.is_open) {
        ++left_out;
        return;
      }
      room -= room > 0 ? 1 : 0;
      mark.start_ns = extent.aligned(mark.start_ns);
      mark.dur_ns = extent.aligned(end_ns) - mark.start_ns;
      writer.write_mark(source->process(), source->process().rank, mark);
    });
    if (!marks_steps) {
      row_steps_.write(source->process(), writer);
    }
  }
  return left_out;
}

}  // namespace nccltap
