#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/run/layout.h"
#include "analysis/run/row_times.h"
#include "model/row.h"

namespace nccltap::analysis {

inline constexpr std::size_t kMostClockSamples = 128;

// One member's times for an operation that says something about its host's clock.
struct ClockSample {
  // The same on all members.
  std::uint64_t key = 0;
  std::int64_t arrival = 0;
  std::int64_t end = 0;
  float uncertainty = 0;
  bool sends = false;
};

// A bounded sample that is spread over the whole run. It keeps the lowest keys, so that members
// choose the same operations without knowing of each other.
class ClockSampler {
 public:
  void offer(std::uint64_t key, const Row& row, const GpuSpan& span) {
    if (key <= highest_key_) {
      keep(key, row, span);
    }
  }
  // In the order in which they were offered.
  [[nodiscard]] const std::vector<ClockSample>& samples() const { return samples_; }

 private:
  void keep(std::uint64_t key, const Row& row, const GpuSpan& span);
  void thin_out();

  std::vector<ClockSample> samples_;
  std::uint64_t highest_key_ = ~std::uint64_t{0};
};

// What one endpoint offers, from the most telling to the least.
struct ClockSamples {
  ClockSampler small_collectives;
  ClockSampler large_collectives;
  ClockSampler transfers;

  // `endpoint_rank` is the row's own rank in its communicator.
  void offer(const Row& row, const GpuSpan& span, int endpoint_rank);
};

// For each endpoint, whether its samples are wanted.
[[nodiscard]] std::vector<char> choose_clock_endpoints(const Layout& layout);

}  // namespace nccltap::analysis
