#include "analysis/sorting.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace nccltap::analysis {
namespace {

constexpr std::size_t kFew = 10;

void sort_few(std::span<double> values) {
  for (std::size_t end = 1; end < values.size(); ++end) {
    const double value = values[end];
    double above = std::max(values[end - 1], value);
    for (std::size_t place = end; place > 1; --place) {
      values[place] = above;
      above = std::max(values[place - 2], std::min(values[place - 1], value));
    }
    values[1] = above;
    values[0] = std::min(values[0], value);
  }
}

// Gives how many belong there.
template <typename Predicate>
std::size_t move_to_front(std::span<double> values, Predicate belongs) {
  std::size_t moved = 0;
  for (double& place : values) {
    const double value = std::exchange(place, values[moved]);
    values[moved] = value;
    moved += static_cast<std::size_t>(belongs(value));
  }
  return moved;
}

// No value before `from` is above one after it. Those from there up to `to` are in their places.
struct Cut {
  std::size_t from = 0;
  std::size_t to = 0;
};

Cut cut(std::span<double> values) {
  const double first = values.front();
  const double middle = values[values.size() / 2];
  const double pivot =
      std::max(std::min(first, middle), std::min(std::max(first, middle), values.back()));
  const std::size_t below = move_to_front(values, [=](double value) { return value < pivot; });
  if (below > 0) {
    return {.from = below, .to = below};
  }
  return {.to = move_to_front(values, [=](double value) { return value <= pivot; })};
}

// After this many, the values are in an order that would take quadratic time.
int most_cuts(std::span<const double> values) {
  return 3 * static_cast<int>(std::bit_width(values.size()));
}

}  // namespace

void select_number(std::span<double> values, std::size_t nth) {
  for (int cuts = most_cuts(values); values.size() > kFew && cuts > 0; --cuts) {
    const Cut made = cut(values);
    if (nth < made.from) {
      values = values.first(made.from);
    } else if (nth >= made.to) {
      values = values.subspan(made.to);
      nth -= made.to;
    } else {
      return;
    }
  }
  if (values.size() <= kFew) {
    sort_few(values);
  } else {
    std::ranges::sort(values);
  }
}

}  // namespace nccltap::analysis
