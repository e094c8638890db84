#include "analysis/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>

namespace nccltap::analysis {
namespace {

constexpr std::int64_t kMostExact = 128;
// 64 buckets to each doubling: a bucket's middle is at most 0.8% from its edges.
constexpr int kFineBits = 6;
constexpr int kFine = 1 << kFineBits;

int bucket_of(std::int64_t value) {
  const int width = 64 - std::countl_zero(static_cast<std::uint64_t>(value));
  const int shift = std::max(width - kFineBits - 1, 0);
  return (shift * kFine) + static_cast<int>(value >> shift);
}

std::int64_t middle_of(int bucket) {
  const int shift = std::max((bucket / kFine) - 1, 0);
  const std::int64_t lowest = std::int64_t{bucket - (shift * kFine)} << shift;
  return lowest + ((std::int64_t{1} << shift) / 2);
}

}  // namespace

void Histogram::add(std::int64_t value) {
  value = std::max<std::int64_t>(value, 0);
  min_ = std::min(min_, value);
  max_ = std::max(max_, value);
  if (++count_ <= kMostExact) {
    if (exact_.size() == exact_.capacity()) {
      // Growing from one value by doublings would allocate eight times.
      exact_.reserve(std::min<std::size_t>((4 * exact_.size()) + 8, kMostExact));
    }
    exact_.push_back(value);
    return;
  }
  if (!exact_.empty()) [[unlikely]] {
    move_to_buckets();
  }
  count_in(bucket_of(value), 1);
}

void Histogram::merge(const Histogram& other) {
  for (const std::int64_t value : other.exact_) {
    add(value);
  }
  if (other.buckets_.empty()) {
    return;
  }
  move_to_buckets();
  int bucket = other.first_bucket_;
  for (const std::int64_t times : other.buckets_) {
    count_in(bucket++, times);
  }
  count_ += other.count_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
}

std::int64_t Histogram::quantile(double part) const {
  const auto place = static_cast<std::int64_t>(std::ceil(part * static_cast<double>(count_)));
  std::int64_t to_pass = std::clamp<std::int64_t>(place, 1, count_) - 1;
  if (!exact_.empty()) {
    std::vector<std::int64_t> values = exact_;
    std::ranges::nth_element(values, values.begin() + to_pass);
    return values[to_pass];
  }
  int bucket = first_bucket_;
  for (const std::int64_t times : buckets_) {
    to_pass -= times;
    if (to_pass < 0) {
      break;
    }
    ++bucket;
  }
  return std::clamp(middle_of(bucket), min_, max_);
}

void Histogram::count_in(int bucket, std::int64_t times) {
  if (const auto known = static_cast<std::size_t>(bucket - first_bucket_);
      known < buckets_.size()) {
    buckets_[known] += times;
    return;
  }
  if (buckets_.empty()) {
    first_bucket_ = bucket;
  } else if (bucket < first_bucket_) {
    buckets_.insert(buckets_.begin(), first_bucket_ - bucket, 0);
    first_bucket_ = bucket;
  }
  const auto index = static_cast<std::size_t>(bucket - first_bucket_);
  if (index >= buckets_.size()) {
    buckets_.resize(index + 1);
  }
  buckets_[index] += times;
}

void Histogram::move_to_buckets() {
  for (const std::int64_t value : exact_) {
    count_in(bucket_of(value), 1);
  }
  exact_ = std::vector<std::int64_t>();
}

}  // namespace nccltap::analysis
