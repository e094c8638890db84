#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

namespace nccltap::analysis {

// Rows come from outside, so sums and conversions must be defined for any value.
inline void add_to(std::int64_t& total, std::int64_t amount) {
  if (__builtin_add_overflow(total, amount, &total)) {
    total = amount > 0 ? std::numeric_limits<std::int64_t>::max()
                       : std::numeric_limits<std::int64_t>::min();
  }
}

[[nodiscard]] inline std::int64_t rounded(double value) {
  constexpr double kLimit = 4e18;
  if (std::isnan(value)) {
    return 0;
  }
  return static_cast<std::int64_t>(std::clamp(value + std::copysign(0.5, value), -kLimit, kLimit));
}

// Multiplying by this spreads a number over the upper bits, as a quick hash.
inline constexpr std::uint64_t kScatter = 0x9e3779b97f4a7c15;

// No clock gives this. Two values below it can be added or subtracted safely.
inline constexpr std::int64_t kImplausible = 4'000'000'000'000'000'000;

// Nothing for a time or size that is negative, or that large.
[[nodiscard]] inline std::optional<std::int64_t> plausible(
    const std::optional<std::int64_t>& value) {
  if (const std::int64_t number = value.value_or(-1); number >= 0 && number < kImplausible) {
    return number;
  }
  return std::nullopt;
}

template <typename Value>
void keep_least(std::optional<Value>& least, const std::optional<Value>& value) {
  if (value && (!least || *value < *least)) {
    least = value;
  }
}

template <typename Value>
void keep_greatest(std::optional<Value>& greatest, const std::optional<Value>& value) {
  if (value && (!greatest || *value > *greatest)) {
    greatest = value;
  }
}

template <typename Value>
void sort_unique(std::vector<Value>& values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

// These give 0 for no values.
[[nodiscard]] double mean_of(std::span<const double> values);
[[nodiscard]] double quantile_of(std::vector<double> values, double quantile);
[[nodiscard]] double median_of(std::vector<double> values);
// Without the lowest and the highest tenth, and at least one value at each end of five or more.
[[nodiscard]] double trimmed_mean_of(std::vector<double> values);
// A standard deviation that a few outliers do not move.
[[nodiscard]] double spread_of(std::vector<double> values);
// The same from the lower half alone, for where delays may fill the upper one.
[[nodiscard]] double scatter_of(const std::vector<double>& values);

// The median of a set without one of its own values. A rank measured against a median that
// includes itself could never be early in a pair.
class MedianOfOthers {
 public:
  // Reorders the values, of which there must be at least two.
  explicit MedianOfOthers(std::span<double> values);

  [[nodiscard]] double without(double value) const {
    if (value == middle_) {
      return at_;
    }
    return value < middle_ ? below_ : above_;
  }

 private:
  double middle_ = 0;
  // For a value below, at and above that.
  double below_ = 0;
  double at_ = 0;
  double above_ = 0;
};

// The first index below `count` with the greatest value. There must be one.
template <typename ValueAt>
[[nodiscard]] std::size_t index_of_greatest(std::size_t count, const ValueAt& value_at) {
  return std::ranges::max(std::views::iota(std::size_t{0}, count), {}, value_at);
}

}  // namespace nccltap::analysis
