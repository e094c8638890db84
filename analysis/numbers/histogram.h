#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace nccltap::analysis {

// Quantiles of durations in bounded memory: exact for a few values, and within 1% for many.
class Histogram {
 public:
  // A negative value counts as 0.
  void add(std::int64_t value) {
    value = std::max<std::int64_t>(value, 0);
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
    if (++count_ <= kMostExact && exact_.size() < exact_.capacity()) {
      exact_.push_back(value);
    } else if (const auto index = static_cast<std::size_t>(bucket_of(value) - first_bucket_);
               index < buckets_.size()) {
      ++buckets_[index];
    } else {
      make_room_for(value);
    }
  }
  void merge(const Histogram& other);
  void merge(Histogram&& other);

  [[nodiscard]] std::int64_t count() const { return count_; }
  // These need at least one value.
  [[nodiscard]] std::int64_t min() const { return min_; }
  [[nodiscard]] std::int64_t max() const { return max_; }
  // The least value that this part of all values does not exceed.
  [[nodiscard]] std::int64_t quantile(double part) const;

 private:
  static constexpr std::int64_t kMostExact = 128;
  // 64 buckets to each doubling: a bucket's middle is at most 0.8% from its edges.
  static constexpr int kFineBits = 6;
  static constexpr int kFine = 1 << kFineBits;

  [[nodiscard]] static int bucket_of(std::int64_t value) {
    const int width = 64 - std::countl_zero(static_cast<std::uint64_t>(value | kFine));
    const int shift = width - kFineBits - 1;
    return (shift * kFine) + static_cast<int>(value >> shift);
  }
  [[nodiscard]] static std::int64_t middle_of(int bucket);

  // And counts it there.
  void make_room_for(std::int64_t value);
  // From min_ to max_, with the exact values in them.
  void spread_buckets();

  std::vector<std::int64_t> exact_;
  // Covers only the range in use, from first_bucket_ on.
  std::vector<std::int64_t> buckets_;
  int first_bucket_ = 0;
  std::int64_t count_ = 0;
  std::int64_t min_ = std::numeric_limits<std::int64_t>::max();
  std::int64_t max_ = 0;
};

}  // namespace nccltap::analysis
