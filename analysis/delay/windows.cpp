#include "analysis/delay/windows.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace nccltap::analysis {
namespace {

bool is_lone_pause(std::span<const WindowSpan> spans, std::size_t index) {
  constexpr double kLeastRatio = 4;
  const double before = index > 0 ? spans[index - 1].length : 0;
  const double after = index + 1 < spans.size() ? spans[index + 1].length : 0;
  return spans[index].length > kLeastRatio * std::max(before, after);
}

// Lone long windows that come often are the job's real steps, with short ones between them.
std::vector<double> lengths_without_pauses(std::span<const WindowSpan> spans) {
  constexpr std::size_t kLeastPeriodsPerPause = 20;
  std::vector<double> all;
  std::vector<double> others;
  std::int64_t periods = 0;
  for (std::size_t index = 0; index < spans.size(); ++index) {
    periods += spans[index].periods;
    all.push_back(spans[index].length);
    if (!is_lone_pause(spans, index)) {
      others.push_back(spans[index].length);
    }
  }
  const std::size_t pauses = all.size() - others.size();
  return std::cmp_greater(pauses * kLeastPeriodsPerPause, periods) ? all : others;
}

}  // namespace

void Window::append(const Window& next) {
  excess += next.excess;
  excess_if_slower += next.excess_if_slower;
  lateness += next.lateness;
  peak += next.peak;
}

void WindowSpan::append(const WindowSpan& next) {
  length += next.length;
  periods += next.periods;
  own += next.own;
  repeated_wait += next.repeated_wait;
}

double usual_length_of(std::span<const WindowSpan> spans) {
  // Those that are not alone, such as a checkpoint and the step after it.
  constexpr std::size_t kMostPauses = 9;
  std::vector<double> lengths = lengths_without_pauses(spans);
  if (lengths.size() <= kMostPauses) {
    return 0;
  }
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

WindowJoins joins_of_short(std::span<const WindowSpan> spans) {
  const double enough = usual_length_of(spans) / 2;
  WindowJoins joins;
  double length = enough;
  for (const WindowSpan& window_span : spans) {
    if (length >= enough) {
      joins.push_back(0);
      length = 0;
    }
    ++joins.back();
    length += window_span.length;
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
