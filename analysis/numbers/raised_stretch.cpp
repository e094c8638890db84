#include "analysis/numbers/raised_stretch.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

// Fewer values have no median to speak of.
constexpr std::size_t kLeastInStretch = 5;
// The stretch is the best of very many, and its scatter is estimated from few values.
constexpr double kStretchStandardErrors = 7;

// The run with the greatest sum above the mean. Medians of three keep lone spikes out of it.
Stretch best_run_of(std::span<const double> values) {
  std::vector<double> smooth;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const std::span three =
        values.subspan(std::clamp<std::size_t>(index, 1, values.size() - 2) - 1);
    smooth.push_back(
        std::clamp(three[2], std::min(three[0], three[1]), std::max(three[0], three[1])));
  }
  const double mean = mean_of(smooth);
  Stretch best;
  double best_sum = 0;
  double sum = 0;
  for (std::size_t first = 0, index = 0; index < smooth.size(); ++index) {
    sum += smooth[index] - mean;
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
  Stretch stretch = best_run_of(values);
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
  const double scatter = std::max(spread_of(inside), spread_of(outside));
  const double error = scatter * std::sqrt((1 / static_cast<double>(inside.size())) +
                                           (1 / static_cast<double>(outside.size())));
  return stretch.rise > kStretchStandardErrors * error ? std::optional(stretch) : std::nullopt;
}

}  // namespace nccltap::analysis
