#include "analysis/step_meter.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "analysis/arithmetic.h"

namespace nccltap::analysis {
namespace {

constexpr std::int64_t kMostBins = 512;
constexpr std::size_t kMostPieces = 32;

double expected_steps(const RankScan& rank) {
  if (rank.marked_steps > 0) {
    return static_cast<double>(rank.marked_steps);
  }
  // The few pending calls of a dump can repeat by chance.
  if (!rank.pattern || rank.unfinished * 2 > rank.ops) {
    return 0;
  }
  return static_cast<double>(rank.launches - rank.pattern->first) /
         static_cast<double>(rank.pattern->launches);
}

std::optional<double> share_of(double busy, double length) {
  return length > 0 ? std::optional(busy / length) : std::nullopt;
}

}  // namespace

void IntervalUnion::add(double from, double to) {
  if (pieces_.size() == kMostPieces) {
    pieces_.erase(pieces_.begin(), pieces_.begin() + (kMostPieces / 2));
  }
  if (pieces_.empty() || pieces_.back().second < from) [[likely]] {
    length_ += to - from;
    pieces_.emplace_back(from, to);
    return;
  }
  auto after = pieces_.end();
  while (after != pieces_.begin() && std::prev(after)->first > to) {
    --after;
  }
  auto overlapping = after;
  while (overlapping != pieces_.begin() && std::prev(overlapping)->second >= from) {
    --overlapping;
    from = std::min(from, overlapping->first);
    to = std::max(to, overlapping->second);
    length_ -= overlapping->second - overlapping->first;
  }
  length_ += to - from;
  pieces_.emplace(pieces_.erase(overlapping, after), from, to);
}

void StepMeter::Sums::add(const Sums& other) {
  first_step = steps == 0 || other.steps == 0 ? std::max(first_step, other.first_step)
                                              : std::min(first_step, other.first_step);
  steps += other.steps;
  start += other.start;
  length += other.length;
  timed_length += other.timed_length;
  busy += other.busy;
}

StepMeter::StepMeter(const Study& study)
    : study_(study), ranks_(study.layout.ranks.size()), workers_(study.workers) {
  std::vector<double> counts;
  for (const RankScan& rank : study.scan.ranks) {
    if (expected_steps(rank) > 0) {
      counts.push_back(expected_steps(rank));
    }
  }
  std::ranges::sort(counts);
  const double usual = counts.empty() ? 0 : counts[counts.size() / 2];
  const double tolerance = 2 + (usual / 10);
  for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
    const double own = expected_steps(study.scan.ranks[rank]);
    ranks_[rank].counts = own > 0 && std::abs(own - usual) <= tolerance;
    ranks_[rank].on_gpu = study.scan.ranks[rank].is_fully_timed();
  }
  steps_per_bin_ = (rounded(usual + tolerance) / kMostBins) + 1;
  for (WorkerSums& sums : workers_) {
    sums.bins.resize(kMostBins);
  }
}

void StepMeter::add_launch(int worker, const RowContext& context) {
  RankSteps& rank = ranks_[context.place.rank];
  const Entry& launch = *context.launch;
  if (!rank.counts || !context.step) {
    return;
  }
  if (context.step > rank.step) {
    // Where few launches are timed, the host's calls keep the same beat.
    if (!rank.on_gpu || launch.timed) {
      const double now = rank.on_gpu ? launch.start : launch.called;
      end_step(rank, now, workers_[worker]);
      rank.began = now;
    } else {
      rank.began.reset();
    }
    rank.step = context.step;
    rank.busy_before = rank.busy.length();
    ++rank.begun;
  }
  rank.last_is_whole = context.completes_step;
  if (rank.on_gpu && launch.timed) {
    rank.busy.add(launch.start, launch.end);
  }
}

void StepMeter::end_step(const RankSteps& rank, double now, WorkerSums& sums) const {
  if (!rank.began || now <= *rank.began) {
    return;
  }
  const double length = now - *rank.began;
  const double busy = std::min(rank.busy.length() - rank.busy_before, length);
  sums.lengths.add(rounded(length));
  sums.bins[std::min((rank.begun - 1) / steps_per_bin_, kMostBins - 1)].add(
      {.steps = 1,
       .first_step = std::max<std::int64_t>(rank.step.value_or(0), 0),
       .start = *rank.began,
       .length = length,
       .timed_length = rank.on_gpu ? length : 0,
       .busy = busy});
}

std::optional<Steps> StepMeter::steps() const {
  WorkerSums all{.bins = std::vector<Sums>(kMostBins)};
  for (const WorkerSums& sums : workers_) {
    all.lengths.merge(sums.lengths);
    for (std::size_t bin = 0; bin < all.bins.size(); ++bin) {
      all.bins[bin].add(sums.bins[bin]);
    }
  }
  if (all.lengths.count() == 0) {
    return std::nullopt;
  }

  const auto lowest = std::ranges::find_if(ranks_, &RankSteps::counts);
  const RankScan& scanned = study_.scan.ranks[lowest - ranks_.begin()];
  Steps steps{.marked = scanned.marked_steps > 0,
              .p50_ns = all.lengths.quantile(0.5),
              .max_ns = all.lengths.max()};
  steps.count = lowest->begun - (steps.marked || lowest->last_is_whole ? 0 : 1);
  steps.calls_per_step = steps.marked ? scanned.marked_calls / scanned.marked_steps
                                      : scanned.pattern.value_or(StepPattern{}).calls;
  Sums total;
  for (const Sums& bin : all.bins) {
    if (bin.steps == 0) {
      continue;
    }
    total.add(bin);
    const double length = bin.length / static_cast<double>(bin.steps);
    const double middle = bin.start / static_cast<double>(bin.steps);
    const double before_middle = length * static_cast<double>(steps_per_bin_ - 1) / 2;
    steps.series.push_back({.first = bin.first_step,
                            .steps = steps_per_bin_,
                            .start_ns = study_.clocks.unix_ns(middle - before_middle),
                            .duration_ns = rounded(length),
                            .communicating_share = share_of(bin.busy, bin.timed_length)});
  }
  steps.mean_ns = rounded(total.length / static_cast<double>(total.steps));
  steps.communicating_share = share_of(total.busy, total.timed_length);
  return steps;
}

}  // namespace nccltap::analysis
