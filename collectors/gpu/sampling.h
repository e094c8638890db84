#pragma once

#include <cstdint>

#include "model/hash.h"

namespace nccltap {

inline constexpr unsigned kLargestSampleShift = 30;

// `key` is the same wherever an operation is matched: its communicator, and for a transfer its two
// ends. Hashing it with `seq` makes all ranks pick alike, without locking onto a step's period.
// What a larger shift picks, every smaller one picks too.
[[nodiscard]] constexpr bool is_picked(std::uint64_t key, std::int64_t seq, unsigned shift) {
  return (hash_combine(key, static_cast<std::uint64_t>(seq)) & ((std::uint64_t{1} << shift) - 1)) ==
         0;
}

[[nodiscard]] constexpr std::uint64_t transfer_key(std::uint64_t comm_key, int source,
                                                   int destination) {
  const std::uint64_t ends = (std::uint64_t{static_cast<std::uint32_t>(source)} << 32) |
                             static_cast<std::uint32_t>(destination);
  return hash_combine(~comm_key, ends);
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
