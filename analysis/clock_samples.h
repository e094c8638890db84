#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "analysis/layout.h"
#include "analysis/row_times.h"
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

// What one seat offers, from the most telling to the least.
struct ClockSamples {
  ClockSampler small_collectives;
  ClockSampler large_collectives;
  ClockSampler transfers;

  // `seat_rank` is the row's own rank in its communicator.
  void offer(const Row& row, const GpuSpan& span, int seat_rank);
};

// What one seat has offered in all.
struct KeptSamples {
  std::span<const ClockSample> small_collectives;
  std::span<const ClockSample> large_collectives;
  std::span<const ClockSample> transfers;
};

// The samples of all seats. They lie in large blocks, which the second pass can use again: the
// holes that small ones leave in the heap would be of no use to it.
class ClockSampleStore {
 public:
  ClockSampleStore() = default;
  ClockSampleStore(std::size_t seats, int workers) : seats_(seats), blocks_(workers) {}

  // Different workers may come at once.
  void keep(int seat, const ClockSamples& samples, int worker);
  [[nodiscard]] const KeptSamples& of(int seat) const { return seats_[seat]; }

 private:
  using Block = std::vector<ClockSample>;

  [[nodiscard]] std::span<const ClockSample> copy(const ClockSampler& sampler, int worker);

  std::vector<KeptSamples> seats_;
  // By worker. None grows beyond its first capacity.
  std::vector<std::vector<Block>> blocks_;
};

// For each seat, whether its samples are wanted.
[[nodiscard]] std::vector<char> choose_clock_seats(const Layout& layout);

}  // namespace nccltap::analysis
