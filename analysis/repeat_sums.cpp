#include "analysis/repeat_sums.h"

#include <limits>
#include <optional>
#include <utility>

#include "analysis/row_tallies.h"

namespace nccltap::analysis {

void RepeatSums::give(const Row& row, RankScan& rank) const {
  rank.rows += calls_;
  rank.ops += calls_;
  rank.timed += calls_;
  rank.launches += calls_;
  rank.ended_launches += calls_;
  rank.polled_launches += row.timing == Timing::poll ? calls_ : 0;
  add_to(rank.gpu_total_ns, gpu_ns_);
  keep_least(rank.first_ns, std::optional(first_call_ns_));
  keep_greatest(rank.last_ns, std::optional(last_end_ns_));
  keep_greatest(rank.last_gpu_end_ns, std::optional(last_end_ns_));
  if ((row.flags & flag::kFirstUse) == 0) {
    rank.longest_launch_ns = std::max(rank.longest_launch_ns, longest_ns_);
  }
}

void RepeatSums::give(const Row& row, SeatScan& seat) const {
  seat.ops += calls_;
  seat.timed += calls_;
  seat.launches += calls_;
  seat.meetings += row.kind == Kind::coll ? calls_ : 0;
  add_to(seat.gpu_total_ns, gpu_ns_);
  if ((row.flags & flag::kFirstUse) == 0) {
    seat.placed_launches += calls_;
    add_to(seat.held_ns, held_ns_);
  }
  note_bytes(row, bytes_of_all(row), seat);
}

void RepeatSums::give(const Row& row, SiteTable& sites) const {
  if (has_call_site(row)) {
    sites.add(row, row.stack, {.calls = calls_, .gpu_ns = gpu_ns_});
  }
}

void RepeatSums::give(const Row& row, OperationTally& tally) {
  tally.calls += calls_;
  tally.finished += calls_;
  tally.host_calls += calls_;
  add_to(tally.total_bytes, bytes_of_all(row));
  add_to(tally.rated_bytes, bytes_of_all(row));
  add_to(tally.host_total_ns, host_ns_);
  add_to(tally.gpu_total_ns, gpu_ns_);
  add_to(tally.rated_ns, gpu_ns_);
  tally.gpu_times.merge(std::move(gpu_times_));
}

std::int64_t RepeatSums::bytes_of_all(const Row& row) const {
  std::int64_t bytes = 0;
  const bool overflows = __builtin_mul_overflow(row.bytes.value_or(0), calls_, &bytes);
  return overflows ? std::numeric_limits<std::int64_t>::max() : bytes;
}

}  // namespace nccltap::analysis
