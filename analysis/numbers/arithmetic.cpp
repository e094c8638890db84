#include "analysis/numbers/arithmetic.h"

#include <numeric>
#include <utility>

namespace nccltap::analysis {

double mean_of(std::span<const double> values) {
  if (values.empty()) {
    return 0;
  }
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double quantile_of(std::vector<double> values, double quantile) {
  if (values.empty()) {
    return 0;
  }
  const double place = quantile * static_cast<double>(values.size() - 1);
  const auto lower = values.begin() + static_cast<std::ptrdiff_t>(place);
  std::ranges::nth_element(values, lower);
  const double upper =
      lower + 1 == values.end() ? *lower : *std::min_element(lower + 1, values.end());
  return *lower + ((upper - *lower) * (place - std::floor(place)));
}

double median_of(std::vector<double> values) {
  return quantile_of(std::move(values), 0.5);
}

double trimmed_mean_of(std::vector<double> values) {
  const std::size_t cut = (values.size() + 5) / 10;
  std::ranges::sort(values);
  return mean_of(std::span(values).subspan(cut, values.size() - (2 * cut)));
}

double spread_of(std::vector<double> values) {
  // What the trimmed mean of a normal distribution's absolute deviations must be multiplied by.
  constexpr double kToDeviation = 1.4;
  const double centre = median_of(values);
  for (double& value : values) {
    value = std::abs(value - centre);
  }
  return kToDeviation * trimmed_mean_of(std::move(values));
}

double scatter_of(const std::vector<double>& values) {
  constexpr double kQuartileOfNormal = 0.675;
  return (median_of(values) - quantile_of(values, 0.25)) / kQuartileOfNormal;
}

MedianOfOthers::MedianOfOthers(std::span<double> values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, middle);
  middle_ = *middle;
  const double below = *std::max_element(values.begin(), middle);
  if (values.size() % 2 == 0) {
    below_ = middle_;
    at_ = below;
    above_ = below;
    return;
  }
  const double above = *std::min_element(middle + 1, values.end());
  below_ = (middle_ + above) / 2;
  at_ = (below + above) / 2;
  above_ = (middle_ + below) / 2;
}

}  // namespace nccltap::analysis
