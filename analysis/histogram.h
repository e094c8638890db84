#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace nccltap::analysis {

// Quantiles of durations in bounded memory: exact for a few values, and within 1% for many.
class Histogram {
 public:
  // A negative value counts as 0.
  void add(std::int64_t value);
  void merge(const Histogram& other);

  [[nodiscard]] std::int64_t count() const { return count_; }
  // These need at least one value.
  [[nodiscard]] std::int64_t min() const { return min_; }
  [[nodiscard]] std::int64_t max() const { return max_; }
  // The least value that this part of all values does not exceed.
  [[nodiscard]] std::int64_t quantile(double part) const;

 private:
  void count_in(int bucket, std::int64_t times);
  void move_to_buckets();

  std::vector<std::int64_t> exact_;
  // Covers only the range in use, from first_bucket_ on.
  std::vector<std::int64_t> buckets_;
  int first_bucket_ = 0;
  std::int64_t count_ = 0;
  std::int64_t min_ = std::numeric_limits<std::int64_t>::max();
  std::int64_t max_ = 0;
};

}  // namespace nccltap::analysis
