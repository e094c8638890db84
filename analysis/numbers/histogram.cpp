#include "analysis/numbers/histogram.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

namespace nccltap::analysis {

std::int64_t Histogram::middle_of(int bucket) {
  const int shift = std::max((bucket / kFine) - 1, 0);
  const std::int64_t lowest = std::int64_t{bucket - (shift * kFine)} << shift;
  return lowest + ((std::int64_t{1} << shift) / 2);
}

void Histogram::merge(const Histogram& other) {
  for (const std::int64_t value : other.exact_) {
    add(value);
  }
  if (other.buckets_.empty()) {
    return;
  }
  count_ += other.count_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  spread_buckets();
  auto index = static_cast<std::size_t>(other.first_bucket_ - first_bucket_);
  for (const std::int64_t times : other.buckets_) {
    buckets_[index++] += times;
  }
}

void Histogram::merge(Histogram&& other) {
  Histogram smaller = std::move(other);
  if (smaller.count_ > count_) {
    std::swap(*this, smaller);
  }
  merge(smaller);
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

void Histogram::make_room_for(std::int64_t value) {
  if (count_ <= kMostExact) {
    // Growing from one value by doublings would allocate eight times.
    exact_.reserve(std::min<std::size_t>((7 * exact_.size()) + 16, kMostExact));
    exact_.push_back(value);
    return;
  }
  spread_buckets();
  ++buckets_[bucket_of(value) - first_bucket_];
}

void Histogram::spread_buckets() {
  const int first = bucket_of(min_);
  if (!buckets_.empty()) {
    buckets_.insert(buckets_.begin(), first_bucket_ - first, 0);
  }
  first_bucket_ = first;
  buckets_.resize(bucket_of(max_) - first + 1);
  for (const std::int64_t value : exact_) {
    ++buckets_[bucket_of(value) - first];
  }
  exact_ = std::vector<std::int64_t>();
}

}  // namespace nccltap::analysis
