#include "analysis/run/clock_fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <utility>
#include <vector>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

// Even small collectives end a few microseconds apart, and in the same order each time.
constexpr double kLeastError = 5e3;
// The part of a large collective's transfer by which a rank may end early every time.
constexpr double kLargeStagger = 0.25;
// No working quartz is further off, so a steeper line is noise.
constexpr double kMostDrift = 500e-6;
constexpr std::size_t kLeastForDrift = 6;
constexpr std::size_t kLeastForKnot = 5;

struct Point {
  // From 0 to 1 over the run.
  double when = 0;
  double offset = 0;
};

using Pair = std::pair<const ClockSample*, const ClockSample*>;

std::vector<Pair> common_samples(std::span<const ClockSample> first,
                                 std::span<const ClockSample> second) {
  // The keys are hashes already.
  std::array<const ClockSample*, 4 * kMostClockSamples> by_key{};
  const auto place_of = [&by_key](std::uint64_t key) -> const ClockSample*& {
    std::size_t place = key % by_key.size();
    while (by_key[place] != nullptr && by_key[place]->key != key) {
      place = (place + 1) % by_key.size();
    }
    return by_key[place];
  };
  for (const ClockSample& sample : second.first(std::min(second.size(), kMostClockSamples))) {
    place_of(sample.key) = &sample;
  }
  std::vector<Pair> pairs;
  pairs.reserve(first.size());
  for (const ClockSample& sample : first) {
    if (const ClockSample* other = place_of(sample.key)) {
      pairs.emplace_back(&sample, other);
    }
  }
  const auto end_of = [](const Pair& pair) { return pair.first->end; };
  if (!std::ranges::is_sorted(pairs, {}, end_of)) {
    std::ranges::sort(pairs, {}, end_of);
  }
  return pairs;
}

double difference(std::int64_t one, std::int64_t other) {
  return static_cast<double>(one - other);
}

double part_of(FitSpan span, std::int64_t time) {
  return difference(time, span.first_ns) / span.duration_ns;
}

std::vector<double> residuals(std::span<const Point> points, const ClockCurve& curve) {
  std::vector<double> left;
  left.reserve(points.size());
  for (const Point& point : points) {
    left.push_back(point.offset - curve.at(point.when));
  }
  return left;
}

// The median of slopes between points half the sample apart, which a third of outliers cannot move.
double robust_slope(std::span<const Point> points, FitSpan span) {
  std::vector<double> slopes;
  const std::size_t half = points.size() / 2;
  slopes.reserve(half + 1);
  for (std::size_t index = 0; index + half < points.size(); ++index) {
    const double apart = points[index + half].when - points[index].when;
    if (apart > 0) {
      slopes.push_back((points[index + half].offset - points[index].offset) / apart);
    }
  }
  const double slope = median_of(slopes);
  const double noise = spread_of(slopes) / std::sqrt(static_cast<double>(half));
  const bool credible =
      std::abs(slope) > 3 * noise && std::abs(slope) < kMostDrift * span.duration_ns;
  return credible ? slope : 0;
}

// Bends the line where enough points lie clearly off it.
void follow_residuals(std::span<const Point> points, ClockCurve& curve) {
  const std::vector<double> left = residuals(points, curve);
  std::vector<double> near;
  near.reserve(points.size());
  for (std::size_t knot = 0; knot < curve.knots.size(); ++knot) {
    near.clear();
    for (std::size_t index = 0; index < points.size(); ++index) {
      if (std::abs((points[index].when * ClockCurve::kPieces) - static_cast<double>(knot)) <= 0.5) {
        near.push_back(left[index]);
      }
    }
    if (near.size() < kLeastForKnot) {
      continue;
    }
    if (const double median = median_of(near); std::abs(median) > 1.5 * spread_of(near)) {
      curve.knots[knot] += median;
    }
  }
}

// The points are in order of time.
ClockFit fit_points(std::span<const Point> points, FitSpan span) {
  ClockFit fit{.samples = static_cast<int>(points.size())};
  const double slope = points.size() >= kLeastForDrift ? robust_slope(points, span) : 0;
  for (std::size_t knot = 0; knot < fit.curve.knots.size(); ++knot) {
    fit.curve.knots[knot] = slope * static_cast<double>(knot) / ClockCurve::kPieces;
  }
  const double level = median_of(residuals(points, fit.curve));
  for (double& knot : fit.curve.knots) {
    knot += level;
  }
  follow_residuals(points, fit.curve);

  // Three standard errors of a median, with a knot's share of the points.
  const double per_knot = std::max(static_cast<double>(points.size()) / 4, 1.0);
  fit.error = 3.75 * spread_of(residuals(points, fit.curve)) / std::sqrt(per_knot);
  return fit;
}

// Clocks that agree as far as can be told are left alone: the correction would be mere noise.
ClockFit settled(ClockFit fit) {
  const auto within_error = [&](double knot) { return std::abs(knot) <= fit.error; };
  if (std::ranges::all_of(fit.curve.knots, within_error)) {
    double largest = 0;
    for (double& knot : fit.curve.knots) {
      largest = std::max(largest, std::abs(std::exchange(knot, 0)));
    }
    fit.error += largest / 2;
  }
  return fit;
}

}  // namespace

std::optional<ClockFit> fit_ends(std::span<const ClockSample> first,
                                 std::span<const ClockSample> second, bool large, FitSpan span) {
  const std::vector<Pair> pairs = common_samples(first, second);
  if (pairs.empty()) {
    return std::nullopt;
  }
  std::vector<Point> points;
  std::vector<double> lengths;
  std::vector<double> uncertainties;
  points.reserve(pairs.size());
  lengths.reserve(pairs.size());
  uncertainties.reserve(pairs.size());
  for (const auto& [one, other] : pairs) {
    points.push_back({.when = part_of(span, one->end), .offset = difference(one->end, other->end)});
    lengths.push_back(
        std::min(difference(one->end, one->arrival), difference(other->end, other->arrival)));
    uncertainties.push_back(std::max(one->uncertainty, other->uncertainty));
  }
  ClockFit fit = fit_points(points, span);
  // Neither ends before the other arrives, so the shortest length bounds how far apart they end.
  // One or two points show no spread, and that bound is all there is.
  const double transfer = quantile_of(std::move(lengths), 0.1);
  double stagger = large ? kLargeStagger : 0;
  if (pairs.size() < 3) {
    stagger = large ? 1 : kLargeStagger;
  }
  fit.error += kLeastError + (stagger * transfer) + (median_of(std::move(uncertainties)) / 2);
  return settled(fit);
}

std::optional<ClockFit> fit_transfers(std::span<const ClockSample> first,
                                      std::span<const ClockSample> second, FitSpan span) {
  constexpr std::size_t kPairsInPiece = 12;
  constexpr double kNoBound = std::numeric_limits<double>::infinity();
  const std::vector<Pair> pairs = common_samples(first, second);
  std::vector<Point> points;
  std::vector<double> half_widths;
  for (std::size_t from = 0; from < pairs.size(); from += kPairsInPiece) {
    const auto piece = std::span(pairs).subspan(from, std::min(kPairsInPiece, pairs.size() - from));
    double least = -kNoBound;
    double most = kNoBound;
    for (const auto& [one, other] : piece) {
      const double slack = one->uncertainty + other->uncertainty;
      if (one->sends) {
        least = std::max(least, difference(one->arrival, other->end) - slack);
      } else {
        most = std::min(most, difference(one->end, other->arrival) + slack);
      }
    }
    if (std::isfinite(least) && std::isfinite(most)) {
      const double when = part_of(span, piece[piece.size() / 2].first->end);
      points.push_back({.when = when, .offset = (least + most) / 2});
      half_widths.push_back(std::abs(most - least) / 2);
    }
  }
  if (points.empty()) {
    return std::nullopt;
  }
  ClockFit fit = fit_points(points, span);
  fit.error += kLeastError + median_of(std::move(half_widths));
  fit.samples = static_cast<int>(pairs.size());
  return settled(fit);
}

}  // namespace nccltap::analysis
