#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "analysis/arithmetic.h"
#include "model/row.h"

namespace nccltap::analysis {

// When a launch was on the GPU, on its own host's clock.
struct GpuSpan {
  std::int64_t start = 0;
  // When it could first have met its peers. On an idle stream the start event fires while the host
  // is still inside NCCL, which would make a rank that stalls there look early.
  std::int64_t arrival = 0;
  std::int64_t end = 0;
  std::int64_t uncertainty = 0;
  // Otherwise it was too short for polling, and `end` is `arrival`.
  bool has_duration = false;
};

// Nothing for a row that did not end, or was not timed.
[[nodiscard]] inline std::optional<GpuSpan> gpu_span_of(const Row& row) {
  const std::optional<std::int64_t> start = plausible(row.gpu_start_ns);
  const std::optional<std::int64_t> duration = plausible(row.gpu_dur_ns);
  if (row.status != Status::ok || !start || (!duration && row.timing != Timing::poll)) {
    return std::nullopt;
  }
  GpuSpan span{.start = *start,
               .arrival = *start,
               .uncertainty = plausible(row.uncertainty_ns).value_or(0),
               .has_duration = duration.has_value()};
  // NCCL's own timestamps say when the kernel began, however late the call returned.
  if (row.timing != Timing::kernel) {
    span.arrival = std::max(*start, plausible(row.launch_return_ns).value_or(0));
  }
  span.end = duration ? *start + *duration : span.arrival;
  span.arrival = std::min(span.arrival, span.end);
  return span;
}

// The row's part of its launch's time on the GPU.
[[nodiscard]] inline std::optional<std::int64_t> gpu_share_of(const Row& row) {
  if (row.status != Status::ok) {
    return std::nullopt;
  }
  if (row.gpu_share_ns) {
    return plausible(row.gpu_share_ns);
  }
  const std::optional<std::int64_t> duration = plausible(row.gpu_dur_ns);
  return duration ? std::optional(*duration / std::max(row.launch_ops.value_or(1), 1)) : duration;
}

// When the row began, for putting rows in order.
[[nodiscard]] inline std::optional<std::int64_t> call_time_of(const Row& row) {
  return plausible(row.host_start_ns ? row.host_start_ns : row.gpu_start_ns);
}

// No member can finish one of these before all have arrived.
[[nodiscard]] constexpr bool needs_all_members(Op op) {
  return op == Op::all_reduce || op == Op::all_gather || op == Op::reduce_scatter;
}

// Whether the row stands for work that NCCL was given to run.
[[nodiscard]] inline bool was_launched(const Row& row) {
  return moves_data(row.kind) && row.status != Status::error && row.status != Status::captured;
}

// Tells the first row of each launch from the others, which repeat its times.
class LaunchEdges {
 public:
  [[nodiscard]] bool begins_launch(const Row& row) {
    const bool same = row.launch && row.launch == launch_ && row.replay == replay_ &&
                      row.launch_ops.value_or(2) > 1;
    launch_ = row.launch;
    replay_ = row.replay;
    return !same;
  }

 private:
  std::optional<std::int64_t> launch_;
  std::optional<std::int64_t> replay_;
};

}  // namespace nccltap::analysis
