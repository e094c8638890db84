#pragma once

#include <algorithm>
#include <cstdint>

#include "analysis/arithmetic.h"
#include "analysis/call_sites.h"
#include "analysis/histogram.h"
#include "analysis/operation_table.h"
#include "analysis/row_times.h"
#include "analysis/scan.h"
#include "model/row.h"

namespace nccltap::analysis {

// The first pass's tallies of one shape's Repeats, where their order does not matter. Each `give`
// comes to the same as adding their rows one by one. `row` is any of those.
class RepeatSums {
 public:
  void add(const Repeat& repeat, const GpuSpan& span) {
    ++calls_;
    add_to(host_ns_, repeat.host_dur_ns);
    add_to(gpu_ns_, repeat.gpu_dur_ns);
    add_to(held_ns_, span.end - span.arrival);
    gpu_times_.add(repeat.gpu_dur_ns);
    longest_ns_ = std::max(longest_ns_, span.end - span.arrival);
    first_call_ns_ = std::min(first_call_ns_, repeat.host_start_ns);
    last_end_ns_ = std::max(last_end_ns_, span.end);
  }
  [[nodiscard]] std::int64_t calls() const { return calls_; }

  void give(const Row& row, RankScan& rank) const;
  void give(const Row& row, SeatScan& seat) const;
  void give(const Row& row, SiteTable& sites) const;
  // Only once.
  void give(const Row& row, OperationTally& tally);

 private:
  [[nodiscard]] std::int64_t bytes_of_all(const Row& row) const;

  std::int64_t calls_ = 0;
  std::int64_t host_ns_ = 0;
  std::int64_t gpu_ns_ = 0;
  std::int64_t held_ns_ = 0;
  std::int64_t longest_ns_ = 0;
  std::int64_t first_call_ns_ = Repeat::kLimit;
  std::int64_t last_end_ns_ = 0;
  Histogram gpu_times_;
};

}  // namespace nccltap::analysis
