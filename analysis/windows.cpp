#include "analysis/windows.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace nccltap::analysis {

void Window::append(const Window& next) {
  excess += next.excess;
  excess_if_slower += next.excess_if_slower;
  lateness += next.lateness;
  peak += next.peak;
}

void Stretch::append(const Stretch& next) {
  length += next.length;
  periods += next.periods;
  own += next.own;
  waited += next.waited;
}

double usual_length_of(std::span<const Stretch> stretches) {
  constexpr std::size_t kMostPauses = 9;
  if (stretches.size() <= kMostPauses) {
    return 0;
  }
  std::vector<double> lengths(stretches.size());
  std::ranges::transform(stretches, lengths.begin(), &Stretch::length);
  std::ranges::sort(lengths, std::greater{});
  const std::span<const double> rest = std::span(lengths).subspan(kMostPauses);
  double to_middle = std::accumulate(rest.begin(), rest.end(), 0.0) / 2;
  for (const double length : rest) {
    to_middle -= length;
    if (to_middle <= 0) {
      return length;
    }
  }
  return 0;
}

WindowJoins joins_of_short(std::span<const Stretch> stretches) {
  const double enough = usual_length_of(stretches) / 2;
  WindowJoins joins;
  double length = enough;
  for (const Stretch& stretch : stretches) {
    if (length >= enough) {
      joins.push_back(0);
      length = 0;
    }
    ++joins.back();
    length += stretch.length;
  }
  return joins;
}

WindowJoins joins_of_pairs(std::size_t windows) {
  WindowJoins joins(windows / 2, 2);
  if (windows % 2 != 0) {
    joins.push_back(1);
  }
  return joins;
}

}  // namespace nccltap::analysis
