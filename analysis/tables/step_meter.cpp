#include "analysis/tables/step_meter.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

constexpr std::int64_t kMostBins = 512;

double expected_steps(const RankScan& rank) {
  // The few pending calls of a dump can repeat by chance.
  if (!rank.pattern || rank.unfinished * 2 > rank.ops) {
    return 0;
  }
  return static_cast<double>(rank.pattern->early_starts.size()) +
         (static_cast<double>(rank.launches - rank.pattern->first) /
          static_cast<double>(rank.pattern->launches));
}

std::optional<double> busy_share_of(double busy, double length) {
  return length > 0 ? std::optional(busy / length) : std::nullopt;
}

std::int64_t number_of(const std::optional<std::int64_t>& step) {
  return std::clamp<std::int64_t>(step.value_or(0), 0, kImplausible);
}

}  // namespace

void StepMeter::Sums::add(const Sums& other) {
  if (other.steps == 0) {
    return;
  }
  first_step = steps == 0 ? other.first_step : std::min(first_step, other.first_step);
  first_start = steps == 0 ? other.first_start : std::min(first_start, other.first_start);
  last_step = std::max(last_step, other.last_step);
  steps += other.steps;
  start += other.start;
  length += other.length;
  timed_length += other.timed_length;
  busy += other.busy;
}

StepMeter::StepMeter(const ScannedJob& job)
    : job_(job),
      ranks_(job.layout.ranks.size()),
      workers_(job.workers, {.bins = std::vector<Sums>(kMostBins)}) {
  std::vector<double> counts;
  std::optional<std::int64_t> greatest_step;
  for (const RankScan& rank : job.scan.ranks) {
    keep_least(least_step_, rank.least_step);
    keep_greatest(greatest_step, rank.greatest_step);
    if (expected_steps(rank) > 0) {
      counts.push_back(expected_steps(rank));
    }
  }
  // A rank that never reached the first step has only its set-up to show.
  const auto trains = [](const RankScan& rank) { return rank.pattern && rank.pattern->trains; };
  if (counts.size() * 2 <= ranks_.size() && !least_step_ &&
      std::ranges::none_of(job.scan.ranks, trains)) {
    return;
  }
  std::ranges::sort(counts);
  const double usual = counts.empty() ? 0 : counts[counts.size() / 2];
  const double tolerance = 2 + (usual / 10);
  for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
    const double own = expected_steps(job.scan.ranks[rank]);
    ranks_[rank].counts = least_step_ ? job.scan.ranks[rank].marked_steps > 0
                                      : own > 0 && std::abs(own - usual) <= tolerance;
    ranks_[rank].on_gpu = job.scan.ranks[rank].is_fully_timed();
    ranks_[rank].shows_busy = ranks_[rank].on_gpu && job.scan.ranks[rank].timed_by_replay == 0;
    if (const std::optional<StepPattern>& pattern = job.scan.ranks[rank].pattern) {
      ranks_[rank].unsettled_steps = pattern->unsettled_steps;
    }
  }
  const std::int64_t span =
      least_step_ ? number_of(greatest_step) - number_of(least_step_) : rounded(usual + tolerance);
  steps_per_bin_ = (span / kMostBins) + 1;
}

void StepMeter::add_launch(int worker, const RowContext& context) {
  WorkerSums& sums = workers_[worker];
  RankSteps& rank = ranks_[context.owner.rank];
  const Entry& launch = *context.launch;
  if (!rank.counts) {
    return;
  }
  if (least_step_) {
    add_to_marked(context, rank, sums);
  } else if (context.step) {
    add_to_pattern(context, rank, sums);
  }
  if (context.step && rank.shows_busy && launch.traits.timed) {
    rank.busy.add(launch.start, launch.end);
  }
}

void StepMeter::add_to_pattern(const RowContext& context, RankSteps& rank, WorkerSums& sums) const {
  const Entry& launch = *context.launch;
  if (context.gaps != rank.gaps) {
    rank.gaps = context.gaps;
    rank.began.reset();
  }
  if (context.step > rank.step) {
    // Where few launches are timed, the host's calls keep the same beat.
    if ((!rank.on_gpu || launch.traits.timed) && context.step >= rank.unsettled_steps) {
      const double now = rank.on_gpu ? launch.start : launch.called;
      end_step(rank, now, sums);
      rank.began = now;
    } else {
      rank.began.reset();
    }
    rank.step = context.step;
    rank.busy_before = rank.busy.length();
    ++rank.begun;
  }
  // NCCL connects in its first calls, which can take seconds.
  if (rank.begun == 1 && launch.traits.first_use) {
    rank.began.reset();
  }
  rank.whole = context.completes_step ? rank.begun : rank.whole;
}

void StepMeter::add_to_marked(const RowContext& context, RankSteps& rank, WorkerSums& sums) const {
  const Entry& launch = *context.launch;
  // A row that stayed open for long comes after its place.
  const bool is_late = context.step < rank.step && launch.called < rank.called;
  const bool begins = context.step && !is_late && begins_marked_step(rank.step, *context.step);
  if (std::exchange(rank.gaps, context.gaps) != context.gaps) {
    if (context.step != rank.step) {
      end_marked_step(rank, true, sums);
    }
    rank.began.reset();
    rank.latest_end.reset();
  }
  if (begins) {
    end_marked_step(rank, false, sums);
    // The first step is not timed: what came before it may be minutes of set-up.
    rank.began = rank.step ? rank.latest_end : std::nullopt;
    rank.step = context.step;
    rank.busy_before = rank.busy.length();
    rank.launches_before = std::exchange(rank.launches, 0);
    ++rank.begun;
  }
  rank.called = std::max(rank.called, launch.called);
  if (!rank.on_gpu) {
    rank.latest_end = rank.called;
  } else if (launch.traits.timed) {
    keep_greatest(rank.latest_end, std::optional(launch.end));
  } else {
    rank.latest_end.reset();
  }
  if (context.step) {
    ++rank.launches;
    rank.reached = rank.latest_end;
  }
}

// A step at a gap or at the record's end is timed only if it has as many launches as the one
// before.
void StepMeter::end_marked_step(const RankSteps& rank, bool may_be_cut_short,
                                WorkerSums& sums) const {
  if (rank.reached && (!may_be_cut_short || rank.launches == rank.launches_before)) {
    end_step(rank, *rank.reached, sums);
  }
}

std::int64_t StepMeter::bin_of(const RankSteps& rank) const {
  const std::int64_t place =
      least_step_ ? number_of(rank.step) - number_of(least_step_) : rank.begun - 1;
  return std::clamp<std::int64_t>(place / steps_per_bin_, 0, kMostBins - 1);
}

Step StepMeter::step_of(const Sums& bin) const {
  const double length = bin.length / static_cast<double>(bin.steps);
  const double middle = bin.start / static_cast<double>(bin.steps);
  const double before_middle = length * static_cast<double>(steps_per_bin_ - 1) / 2;
  return {.first = bin.first_step,
          .steps = least_step_ ? bin.last_step - bin.first_step + 1 : steps_per_bin_,
          .start_ns = job_.clocks.unix_ns(least_step_ ? bin.first_start : middle - before_middle),
          .duration_ns = rounded(length),
          .communicating_share = busy_share_of(bin.busy, bin.timed_length)};
}

void StepMeter::end_step(const RankSteps& rank, double now, WorkerSums& sums) const {
  if (!rank.began || now <= *rank.began) {
    return;
  }
  const double length = now - *rank.began;
  const double busy = std::min(rank.busy.length() - rank.busy_before, length);
  sums.lengths.add(rounded(length));
  sums.bins[bin_of(rank)].add({.steps = 1,
                               .first_step = number_of(rank.step),
                               .last_step = number_of(rank.step),
                               .start = *rank.began,
                               .first_start = *rank.began,
                               .length = length,
                               .timed_length = rank.shows_busy ? length : 0,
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
  for (const RankSteps& rank : ranks_) {
    end_marked_step(rank, true, all);
  }
  if (all.lengths.count() == 0) {
    return std::nullopt;
  }

  const auto lowest = std::ranges::find_if(ranks_, &RankSteps::counts);
  const RankScan& scanned = job_.scan.ranks[lowest - ranks_.begin()];
  Steps steps{.marked = scanned.marked_steps > 0,
              .p50_ns = all.lengths.quantile(0.5),
              .max_ns = all.lengths.max()};
  steps.count = steps.marked ? std::ranges::max_element(ranks_, {}, &RankSteps::begun)->begun
                             : std::ranges::max_element(ranks_, {}, &RankSteps::whole)->whole;
  steps.calls_per_step = steps.marked ? scanned.marked_calls / scanned.marked_steps
                                      : scanned.pattern.value_or(StepPattern{}).calls;
  Sums total;
  for (const Sums& bin : all.bins) {
    if (bin.steps == 0) {
      continue;
    }
    total.add(bin);
    steps.series.push_back(step_of(bin));
  }
  steps.mean_ns = rounded(total.length / static_cast<double>(total.steps));
  steps.communicating_share = busy_share_of(total.busy, total.timed_length);
  return steps;
}

}  // namespace nccltap::analysis
