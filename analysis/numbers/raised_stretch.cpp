#include "analysis/numbers/raised_stretch.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

// Fewer values have no median to speak of.
constexpr std::size_t kLeastInStretch = 5;
// The stretch is the best of very many, and its scatter is estimated from few values.
constexpr double kStretchStandardErrors = 6;

// Running medians, which keep spikes out.
std::vector<double> smoothed(std::span<const double> values) {
  std::vector<double> smooth;
  for (std::size_t index = 0; index < values.size(); ++index) {
    std::array<double, kLeastInStretch> near{};
    const std::size_t first =
        std::min(index - std::min(index, near.size() / 2), values.size() - near.size());
    std::ranges::partial_sort_copy(values.subspan(first, near.size()), near);
    smooth.push_back(near[near.size() / 2]);
  }
  return smooth;
}

// The run with the greatest sum above that level.
Stretch best_run_of(std::span<const double> smooth, double level) {
  Stretch best;
  double best_sum = 0;
  double sum = 0;
  for (std::size_t first = 0, index = 0; index < smooth.size(); ++index) {
    sum += smooth[index] - level;
    if (sum <= 0) {
      sum = 0;
      first = index + 1;
    } else if (sum > best_sum) {
      best_sum = sum;
      best = {.first = first, .end = index + 1};
    }
  }
  return best;
}

}  // namespace

std::optional<Stretch> raised_stretch_of(std::span<const double> values) {
  if (values.size() < 2 * kLeastInStretch) {
    return std::nullopt;
  }
  const std::vector<double> smooth = smoothed(values);
  const double mean = mean_of(smooth);
  Stretch stretch = best_run_of(smooth, mean);
  // A short stretch hardly lifts the mean, so its ends are found again from halfway up.
  const double height =
      mean_of(std::span(smooth).subspan(stretch.first, stretch.end - stretch.first));
  if (2 * (stretch.end - stretch.first) < values.size()) {
    stretch = best_run_of(smooth, (mean + height) / 2);
  }
  stretch.end = values.size() - stretch.end < kLeastInStretch ? values.size() : stretch.end;
  const std::span part = values.subspan(stretch.first, stretch.end - stretch.first);
  const std::vector<double> inside(part.begin(), part.end());
  std::vector<double> outside(values.begin(), part.begin());
  outside.insert(outside.end(), part.end(), values.end());
  if (std::min(inside.size(), outside.size()) < kLeastInStretch) {
    return std::nullopt;
  }
  stretch.level = median_of(inside);
  stretch.rise = stretch.level - median_of(outside);
  const double scatter = std::max(scatter_of(inside), scatter_of(outside));
  const double error = scatter * std::sqrt((1 / static_cast<double>(inside.size())) +
                                           (1 / static_cast<double>(outside.size())));
  // Values that merely come and go do not raise the lower quartile.
  const bool is_steady = stretch.level - quantile_of(inside, 0.25) < stretch.rise / 2;
  return is_steady && stretch.rise > kStretchStandardErrors * error ? std::optional(stretch)
                                                                    : std::nullopt;
}

}  // namespace nccltap::analysis
