#include "analysis/profiles/profile_clock.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <iterator>
#include <utility>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

using Sample = ProfileClock::Sample;

// Quartz clocks keep within half of this of each other.
constexpr double kMostProfileDrift = 200e-6;
constexpr std::ptrdiff_t kLeastSamplesInKnot = 5;
constexpr std::int64_t kLeastKnotSpan = 200 * kMillisecond;

constexpr std::size_t kLeastProbes = 4;
constexpr std::size_t kMostProbes = 64;
// A probe costs from 0, where it meets one of our moments exactly, to 1, where none is near.
constexpr double kMostMeanCost = 0.4;

// Medians, taken as integers: a double cannot hold a Unix time.
Sample knot_of(std::span<Sample> samples) {
  const std::size_t middle = samples.size() / 2;
  const std::int64_t time_ns = samples[middle].time_ns;
  std::ranges::nth_element(samples, samples.begin() + std::ssize(samples) / 2, {},
                           &Sample::offset_ns);
  return {time_ns, samples[middle].offset_ns};
}

// Steps of a job repeat, so a wrong place can fit nearly as well as the right one.
double cost_of_a_rival(double best) {
  return (1.5 * best) + 0.02;
}

class RhythmSearch {
 public:
  struct Fit {
    double cost = 0;
    std::vector<Sample> samples;
  };

  RhythmSearch(std::span<const std::int64_t> profiled, std::span<const RecordedTime> recorded)
      : recorded_(recorded) {
    const std::size_t count = std::min(profiled.size(), kMostProbes);
    for (std::size_t index = 0; index < count; ++index) {
      probes_.push_back(profiled[index * (profiled.size() - 1) / (count - 1)]);
    }
  }

  [[nodiscard]] std::size_t probes() const { return probes_.size(); }

  // Takes one probe for each of our moments in turn.
  [[nodiscard]] std::optional<Fit> best_from(std::size_t anchor) const {
    const double acceptable = kMostMeanCost * static_cast<double>(probes_.size() - 1);
    double best = cost_of_a_rival(acceptable);
    double second = best;
    std::int64_t best_offset_ns = 0;
    const auto consider = [&](const RecordedTime& moment) {
      const std::int64_t offset_ns = moment.time_ns - probes_[anchor];
      const double cost = walk(anchor, offset_ns, std::min(second, cost_of_a_rival(best)), nullptr);
      if (cost < best) {
        second = std::exchange(best, cost);
        best_offset_ns = offset_ns;
      } else if (offset_ns != best_offset_ns) {
        second = std::min(second, cost);
      }
    };
    // Clocks nearly always agree, and an early good fit cuts all other walks short.
    const auto near = std::ranges::lower_bound(recorded_, probes_[anchor] - kMillisecond, {},
                                               &RecordedTime::time_ns);
    std::for_each(near, recorded_.end(), consider);
    std::for_each(recorded_.begin(), near, consider);
    if (best > acceptable || second < cost_of_a_rival(best)) {
      return std::nullopt;
    }
    Fit fit{.samples = {{probes_[anchor], best_offset_ns}}};
    fit.cost = walk(anchor, best_offset_ns, second, &fit.samples);
    return fit;
  }

 private:
  [[nodiscard]] std::size_t nearest_to(std::int64_t time_ns) const {
    auto next = std::ranges::lower_bound(recorded_, time_ns, {}, &RecordedTime::time_ns);
    if (next == recorded_.end() || (next != recorded_.begin() &&
                                    time_ns - std::prev(next)->time_ns < next->time_ns - time_ns)) {
      --next;
    }
    return static_cast<std::size_t>(next - recorded_.begin());
  }

  // Where moments are dense, any time is near one, so nearness must count for less.
  [[nodiscard]] double reach_of(std::size_t index, std::int64_t since_last_hit_ns) const {
    const std::size_t first = index - std::min<std::size_t>(index, 2);
    const std::size_t last = std::min(index + 2, recorded_.size() - 1);
    const auto span = static_cast<double>(recorded_[last].time_ns - recorded_[first].time_ns);
    const double allowed = static_cast<double>(kProfileTolerance + recorded_[index].slack_ns) +
                           (kMostProfileDrift * static_cast<double>(std::abs(since_last_hit_ns)));
    return std::min(allowed, span / static_cast<double>(last - first) / 2);
  }

  // From the anchor to both ends, following the drift. Gives up once the cost passes `limit`.
  double walk(std::size_t anchor, std::int64_t offset_ns, double limit,
              std::vector<Sample>* hits) const {
    double cost = 0;
    for (const int direction : {1, -1}) {
      Sample last{probes_[anchor], offset_ns};
      // Below 0 the index wraps around, which also ends the loop.
      for (std::size_t probe = anchor + direction; probe < probes_.size() && cost <= limit;
           probe += direction) {
        const std::int64_t expected_ns = probes_[probe] + last.offset_ns;
        const std::size_t index = nearest_to(expected_ns);
        const auto miss = static_cast<double>(std::abs(recorded_[index].time_ns - expected_ns));
        const double reach = reach_of(index, probes_[probe] - last.time_ns);
        if (miss >= reach) {
          cost += 1;
          continue;
        }
        cost += miss / reach;
        last = {probes_[probe], recorded_[index].time_ns - probes_[probe]};
        if (hits != nullptr) {
          hits->push_back(last);
        }
      }
    }
    return cost;
  }

  std::vector<std::int64_t> probes_;
  std::span<const RecordedTime> recorded_;
};

}  // namespace

ProfileClock::ProfileClock(std::vector<Sample> samples) {
  std::ranges::sort(samples, {}, &Sample::time_ns);
  for (auto first = samples.begin(); first != samples.end();) {
    auto last = first + std::min(kLeastSamplesInKnot, samples.end() - first);
    last = std::ranges::lower_bound(last, samples.end(), first->time_ns + kLeastKnotSpan, {},
                                    &Sample::time_ns);
    if (samples.end() - last < kLeastSamplesInKnot) {
      last = samples.end();
    }
    knots_.push_back(knot_of({first, last}));
    first = last;
  }
  std::vector<double> misses;
  misses.reserve(samples.size());
  for (const Sample& sample : samples) {
    misses.push_back(std::abs(static_cast<double>(sample.offset_ns - offset_at(sample.time_ns))));
  }
  scatter_ns_ = rounded(quantile_of(std::move(misses), 0.75));
}

std::int64_t ProfileClock::offset_at(std::int64_t time_ns) const {
  if (knots_.size() < 2) {
    return knots_.empty() ? 0 : knots_.front().offset_ns;
  }
  const auto after =
      std::ranges::upper_bound(knots_.begin() + 1, knots_.end() - 1, time_ns, {}, &Sample::time_ns);
  const Sample& before = *std::prev(after);
  const auto length =
      static_cast<double>(std::max<std::int64_t>(after->time_ns - before.time_ns, 1));
  // Anything steeper is a step of a clock, or no clock at all.
  const double drift = std::clamp(static_cast<double>(after->offset_ns - before.offset_ns) / length,
                                  -kMostProfileDrift, kMostProfileDrift);
  const Sample& nearer = time_ns - before.time_ns < after->time_ns - time_ns ? before : *after;
  return nearer.offset_ns + rounded(drift * static_cast<double>(time_ns - nearer.time_ns));
}

std::int64_t ProfileClock::convert(std::int64_t time_ns) const {
  return std::clamp<std::int64_t>(time_ns + offset_at(time_ns), -kImplausible, kImplausible);
}

std::optional<ProfileClock> find_by_rhythm(std::span<const std::int64_t> profiled,
                                           std::span<const RecordedTime> recorded) {
  if (profiled.size() < kLeastProbes || recorded.size() < kLeastProbes) {
    return std::nullopt;
  }
  const RhythmSearch search(profiled, recorded);
  std::optional<RhythmSearch::Fit> best;
  // Any one probe may be missing from our record, or late in it.
  for (const std::size_t quarter : {2, 1, 3}) {
    std::optional<RhythmSearch::Fit> fit = search.best_from(search.probes() * quarter / 4);
    if (fit && (!best || fit->cost < best->cost)) {
      best = std::move(fit);
    }
  }
  return best ? std::optional(ProfileClock(std::move(best->samples))) : std::nullopt;
}

}  // namespace nccltap::analysis
