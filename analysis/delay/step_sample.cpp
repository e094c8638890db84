#include "analysis/delay/step_sample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <map>

#include "analysis/delay/thresholds.h"

namespace nccltap::analysis::delay {
namespace {

// This many launches take some 25 MB, which even a login node allows.
constexpr double kWantedLaunches = 80'000;
// Fewer would not show that a rank is slow all through the run.
constexpr double kLeastPicks = 3;
// Many slow ranks, as one on each host, take more steps to show than a single one. These are kept
// as far as they fit in that many launches.
constexpr double kPicksForManyRanks = 8;
constexpr double kAffordableLaunches = 600'000;
// Ranks end a step at slightly different times, so windows reach this part of a step further.
constexpr double kWindowMargin = 0.1;

// In so many steps, being the slowest of its peers each time is beyond chance for any rank.
double picks_to_name_a_rank(const Stages& stages, std::size_t ranks) {
  // Room for a step that noise spoils, and for the false alarms that places take.
  constexpr double kSpare = 8;
  const double peers = std::max(static_cast<double>(ranks) / stages.count(), 2.0);
  return std::max(
      std::ceil(std::log(kSpare * static_cast<double>(ranks) / kFalseAlarms) / std::log(peers)),
      kLeastPicks);
}

}  // namespace

StepSample::StepSample(ScannedJob& job, const Stages& stages)
    : follows_marks(StepCutter::can_follow_marks(job)) {
  const std::vector<RankScan>& ranks = job.scan.ranks;
  // Ranks may wait for each other in replays that have no rows.
  if (ranks.size() < 2 || std::ranges::any_of(ranks, &RankScan::has_unseen_replays)) {
    return;
  }
  leader = static_cast<int>(std::ranges::max_element(ranks, {}, &RankScan::placed_launches) -
                            ranks.begin());
  read_leader(job, stages);
  if (steps.empty()) {
    return;
  }
  find_slow_period();
  double launches = 0;
  for (const RankScan& rank : ranks) {
    launches += static_cast<double>(rank.launches);
  }
  double in_steps = 0;
  for (const JobStep& step : steps) {
    in_steps += step.launches;
  }
  choose(in_steps / static_cast<double>(steps.size()) * launches /
             static_cast<double>(ranks[leader].launches),
         picks_to_name_a_rank(stages, ranks.size()));
}

void StepSample::read_leader(ScannedJob& job, const Stages& stages) {
  // The size cap leaves each rank's record beginning at a different time.
  double from = Period{}.from;
  for (int rank = 0; rank < std::ssize(job.layout.ranks); ++rank) {
    const std::optional<std::int64_t> first = job.scan.ranks[rank].first_ns;
    if (ClockPiece piece; first && job.layout.process_of(rank).dropped > 0) {
      from = std::max(from, job.clocks.since_start(job.layout.ranks[rank].host, *first, piece));
    }
  }
  bool has_lead_in = false;
  const auto add = [&](const CutStep& step) {
    if (step.is_whole && step.begin >= from && step.length() > 0) {
      steps.push_back({step, 0, has_lead_in ? 1.0 : 0.0, steps.empty() && !has_lead_in});
      from = step.end;
    }
    has_lead_in = step.is_timed;
  };
  const int source = job.layout.ranks[leader].source;
  RowSource& rows = *job.layout.sources[source];
  EntryMaker maker(job, source);
  StepCutter cutter(job, stages, leader, follows_marks);
  std::vector<Entry> entries;
  rows.rewind();
  for (const Row* row = rows.next(); row != nullptr; row = rows.next(), entries.clear()) {
    const RowContext context = maker.add(*row, entries);
    if (context.launch != nullptr && context.owner.rank == leader) {
      add(cutter.add(*row, context).value_or(CutStep{.is_timed = has_lead_in}));
    }
  }
  add(cutter.finish());
}

// Only steps with the same calls are compared.
void StepSample::find_slow_period() {
  std::map<std::uint64_t, double> time_by_calls;
  for (const JobStep& step : steps) {
    time_by_calls[step.sized_calls] += step.length();
  }
  const auto time_of = [](const auto& kind) { return kind.second; };
  const std::uint64_t usual = std::ranges::max_element(time_by_calls, {}, time_of)->first;
  std::vector<double> lengths;
  std::vector<double> begins;
  for (JobStep& step : steps) {
    step.is_usual = step.sized_calls == usual;
    if (step.is_usual) {
      lengths.push_back(step.length());
      begins.push_back(step.begin);
    }
  }
  usual_length = median_of(lengths);
  const std::optional<Stretch> slow = raised_stretch_of(lengths);
  if (slow && slow->rise >= kLeastShare * slow->level) {
    slow_period = {begins[slow->first], begins[slow->end - 1] + lengths[slow->end - 1]};
    stays_slow = slow->end == lengths.size();
  }
}

void StepSample::choose(double launches_per_step, double least_picks) {
  const double longest = std::ranges::max(steps, {}, &JobStep::length).length();
  const auto stratum_of = [&](const JobStep& step) {
    if (step.length() > (1 + kPauseShare) * usual_length && step.length() == longest) {
      return longest_step;
    }
    if (slow_period && slow_period->holds(step.middle())) {
      return slow_step;
    }
    return step.length() > (1 + kPauseShare) * usual_length ? long_step : usual_step;
  };
  std::array<std::vector<JobStep*>, kStrata> strata;
  for (JobStep& step : steps) {
    step.stratum = stratum_of(step);
    strata[step.stratum].push_back(&step);
  }
  // A pick is kept with the step before it.
  const double picks_allowed =
      kMostLaunches / (2 * launches_per_step * static_cast<double>(strata.size()));
  const double steps_wanted = kWantedLaunches / launches_per_step;
  const double picks_wanted = std::max(
      {steps_wanted / (steps_wanted < static_cast<double>(steps.size()) ? 2 : 1), least_picks,
       std::min(kPicksForManyRanks, kAffordableLaunches / (2 * launches_per_step))});
  const auto most_picks = static_cast<std::size_t>(std::min(picks_wanted, picks_allowed));
  is_too_large = most_picks == 0;
  for (std::vector<JobStep*>& stratum : strata) {
    // Evenly by length, so that their mean is the stratum's.
    std::ranges::stable_sort(stratum, {}, &JobStep::length);
    const std::size_t picks = std::min(most_picks, stratum.size());
    for (std::size_t pick = 0; pick < picks; ++pick) {
      stratum[((2 * pick) + 1) * stratum.size() / (2 * picks)]->weight = 1;
    }
  }

  std::array<double, kStrata> picked{};
  std::array<double, kStrata> kept{};
  for (std::size_t index = 0; index < steps.size(); ++index) {
    JobStep& step = steps[index];
    const bool leads_in = index + 1 < steps.size() && steps[index + 1].weight > 0;
    step.replay_weight *= step.weight;
    picked[step.stratum] += step.weight;
    step.weight = leads_in ? 1 : step.weight;
    kept[step.stratum] += step.weight;
    if (step.weight > 0) {
      // The first whole step has a part of one to lead it in.
      const bool follows_step = index > 0 && steps[index - 1].end == step.begin;
      const double margin = kWindowMargin * usual_length;
      windows.push_back({step.begin - (follows_step ? margin : usual_length), step.end + margin});
    }
  }
  for (JobStep& step : steps) {
    const auto size = static_cast<double>(strata[step.stratum].size());
    step.weight *= size / std::max(kept[step.stratum], 1.0);
    step.replay_weight *= size / std::max(picked[step.stratum], 1.0);
  }
}

const JobStep* StepSample::step_at(double time) const {
  const auto step = std::ranges::lower_bound(steps, time, {}, &JobStep::end);
  return step != steps.end() && step->begin < time ? &*step : nullptr;
}

void StepSample::distrust(std::size_t step) {
  steps[step].weight = 0;
  steps[step].replay_weight = 0;
  steps[std::min(step + 1, steps.size() - 1)].replay_weight = 0;
}

}  // namespace nccltap::analysis::delay
