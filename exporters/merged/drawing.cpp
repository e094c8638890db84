#include "exporters/merged/drawing.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "exporters/merged/selection.h"
#include "report/comm_names.h"

namespace nccltap {

MergedDrawing::MergedDrawing(const analysis::Result& result, ChromeWriter& writer)
    : writer_(writer), comm_names_(report::comm_names_of(result)) {}

void MergedDrawing::write_row(const Process& process, const Row& row,
                              const analysis::Annotation& annotation) {
  const auto name = annotation.comm ? comm_names_.find(*annotation.comm) : comm_names_.end();
  MergedColumns columns = columns_of(annotation);
  // A slice is a whole launch, whose sends and receives each have a last rank of their own.
  if (annotation.awaited) {
    columns.last_rank = annotation.awaited->rank;
  }
  const std::optional<chrome::Slice> launch = writer_.write_row(
      process, row, columns, name != comm_names_.end() ? name->second : std::string_view());
  marks_.note_row(process, row, annotation);
  if (!launch) {
    return;
  }
  // A launch that stalls in its call, or behind another of its communicator, arrives after it
  // starts.
  const bool is_split = annotation.wait_ns && annotation.transfer_ns;
  arrivals_.push_back({annotation.place, *launch,
                       is_split ? launch->span.end - *annotation.wait_ns - *annotation.transfer_ns
                                : launch->span.start});
  if (annotation.awaited) {
    waiters_.push_back({*annotation.awaited, *launch, annotation.wait_ns});
  }
}

std::int64_t MergedDrawing::finish(std::span<RowSource* const> sources, bool is_excerpt,
                                   std::size_t most_marks) {
  write_waits();
  return marks_.write(sources, is_excerpt, most_marks, writer_);
}

void MergedDrawing::write_waits() {
  // The rows of one launch share a slice, which gets one flow.
  const auto position_of = [](const Waiter& waiter) {
    return std::pair(waiter.slice.track.tid, waiter.slice.span.start);
  };
  std::ranges::stable_sort(waiters_, {}, position_of);
  waiters_.erase(std::ranges::unique(waiters_, {}, position_of).begin(), waiters_.end());
  std::ranges::sort(arrivals_, {}, &Arrival::place);
  for (const Waiter& waiter : waiters_) {
    const auto last = std::ranges::lower_bound(arrivals_, waiter.awaited, {}, &Arrival::place);
    if (last != arrivals_.end() && last->place == waiter.awaited) {
      writer_.write_wait({.waiter = waiter.slice,
                          .last = last->slice,
                          .end_ns = last->time_ns,
                          .last_rank = waiter.awaited.rank,
                          .wait_ns = waiter.wait_ns});
    }
  }
}

}  // namespace nccltap
