#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace nccltap {

inline constexpr unsigned kLargestSampleShift = 30;

// Picks the first of every 2^shift stretches of sequence numbers, so that whole steps are timed.
// Stretches grow with `seq`, so a short run gets its share too. They grow more slowly than it does,
// or those of two communicators that are called at different rates might never meet.
// What a larger shift picks, every smaller one picks too.
[[nodiscard]] constexpr bool is_picked(std::int64_t seq, unsigned shift) {
  constexpr int kLongestStretchBits = 10;
  const auto number = static_cast<std::uint64_t>(seq);
  const int bits = 64 - std::countl_zero((number >> shift) | 2);
  const int stretch_bits = std::min({bits - 2, 3 * bits / 4, kLongestStretchBits});
  return ((number >> stretch_bits) & ((std::uint64_t{1} << shift) - 1)) == 0;
}

// Finds the densest sampling that keeps our time on the job's threads under 1% of wall time.
class SampleGovernor {
 public:
  void count(bool was_timed, std::int64_t cost_ns);
  // The shift to use from now on.
  [[nodiscard]] unsigned decide(std::int64_t now);

 private:
  struct Cost {
    double launches = 0;
    double total_ns = 0;
    // Kept over windows that have no launch of this kind.
    double mean_ns = 0;
  };

  Cost timed_;
  Cost untimed_;
  std::int64_t window_start_ = 0;
  unsigned shift_ = 0;
};

}  // namespace nccltap
