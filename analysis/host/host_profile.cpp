#include "analysis/host/host_profile.h"

#include <algorithm>

namespace nccltap::analysis::host {
namespace {

double overlap_of(std::span<const Period> periods, Period other) {
  double length = 0;
  for (auto period = std::ranges::lower_bound(periods, other.from, {}, &Period::until);
       period != periods.end() && period->from < other.until; ++period) {
    length += std::min(period->until, other.until) - std::max(period->from, other.from);
  }
  return length;
}

}  // namespace

std::vector<int> some_of(const std::vector<int>& ranks) {
  const std::size_t count = std::min(ranks.size(), kMostRanksRead);
  std::vector<int> chosen(count);
  for (std::size_t index = 0; index < count; ++index) {
    chosen[index] = ranks[((2 * index) + 1) * ranks.size() / (2 * count)];
  }
  return chosen;
}

// The samples share out the spells' time, so it does not matter how often they were taken.
HostProfile HostProfiler::profile_of(std::span<const Spell> spells) {
  HostProfile profile;
  double time = 0;
  double steps = 0;
  for (const Spell& spell : spells) {
    time += overlap_of(spell.periods, {});
    steps += spell.steps;
  }
  if (steps <= 0) {
    return profile;
  }
  double count = 0;
  for (const Spell& spell : spells) {
    for (const Period& period : spell.periods) {
      for (const TimedSample& sample : samples_in(spell.rank, period)) {
        HostProfile::Time& there = profile.by_stack[sample.stack];
        there = {there.all + 1, there.waiting + (sample.is_waiting ? 1 : 0)};
        ++count;
      }
    }
    add_ranges(spell, 1 / steps, profile);
  }
  profile.total = time / steps;
  profile.resolution = profile.total / std::max(count, 1.0);
  for (auto& [stack, there] : profile.by_stack) {
    there = {there.all * profile.resolution, there.waiting * profile.resolution};
  }
  return profile;
}

std::span<const TimedSample> HostProfiler::samples_in(int rank, Period period) {
  const std::vector<TimedSample>& samples = samples_of(rank);
  const auto first = std::ranges::lower_bound(samples, period.from, {}, &TimedSample::time);
  return {first,
          std::ranges::lower_bound(first, samples.end(), period.until, {}, &TimedSample::time)};
}

const std::vector<TimedSample>& HostProfiler::samples_of(int rank) {
  const auto [known, is_new] = samples_.try_emplace(rank);
  if (!is_new) {
    return known->second;
  }
  const Rank& of_job = job_.layout.ranks[rank];
  const HostSamples recorded = job_.layout.sources[of_job.source]->samples();
  Stacks stacks{.files = recorded.functions};
  for (const HostSamples::Sample& sample : recorded.samples) {
    if (const auto [frames, is_first] = stacks.frames.try_emplace(sample.node); is_first) {
      frames->second = recorded.frames_at(sample.node);
    }
  }
  const StackNumbers numbers = pool_.add(stacks);
  ClockPiece piece;
  for (const auto& [time_ns, node, waits_for_gpu] : recorded.samples) {
    known->second.push_back({job_.clocks.since_start(of_job.host, time_ns, piece),
                             numbers.of(node).value_or(0), waits_for_gpu});
  }
  std::ranges::stable_sort(known->second, {}, &TimedSample::time);
  return known->second;
}

void HostProfiler::add_ranges(const Spell& spell, double weight, HostProfile& profile) const {
  const Rank& rank = job_.layout.ranks[spell.rank];
  ClockPiece piece;
  job_.layout.sources[rank.source]->for_each_mark([&](const Mark& mark) {
    if (mark.type != Mark::Type::range) {
      return;
    }
    const double from = job_.clocks.since_start(rank.host, mark.start_ns, piece);
    const double inside =
        overlap_of(spell.periods, {from, from + static_cast<double>(mark.dur_ns)});
    if (inside > 0) {
      profile.by_range[std::string(mark.path)] += weight * inside;
      if (mark.category == Category::data) {
        profile.by_range_of_data[std::string(mark.path)] += weight * inside;
      }
    }
  });
}

}  // namespace nccltap::analysis::host
