#include "analysis/host/idle_time.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <utility>

#include "analysis/delay/thresholds.h"
#include "analysis/host/hot_spots.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis::host {
namespace {

constexpr std::size_t kMostIdlePlaces = 3;
// Twice what names a straggler, since this is only a bound.
constexpr double kLeastIdleShare = 2 * delay::kLeastShare;

// How long before the call the host usually begins to feed its GPU again: the earliest that a
// sample found it in a forward pass. Longer lulls than usual may hold an evaluation's.
double feeding_time_in(std::span<const Period> lulls, int rank, HostProfiler& profiler) {
  std::vector<double> lengths(lulls.size());
  std::ranges::transform(lulls, lengths.begin(),
                         [](Period lull) { return lull.until - lull.from; });
  const double longest = (1 + delay::kPauseShare) * median_of(std::move(lengths));
  std::map<std::int64_t, double> leads;
  for (const Period lull : lulls) {
    if (lull.until - lull.from <= longest) {
      for (const TimedSample& sample : profiler.samples_in(rank, lull)) {
        leads[sample.stack] = std::max(leads[sample.stack], lull.until - sample.time);
      }
    }
  }
  double earliest = 0;
  for (const auto& [stack, lead] : leads) {
    if (lead > earliest && is_in_forward_pass(python_frames_of(profiler.stacks(), stack))) {
      earliest = lead;
    }
  }
  return earliest;
}

// A lull lasts from when all launches so far had ended until the next call.
Spell idle_spell_of(const delay::Timeline& timeline, int rank, HostProfiler& profiler) {
  Spell spell{.rank = rank};
  std::map<int, std::vector<Period>> lulls_by_place;
  double ended = delay::kUnseen;
  for (const delay::RankStep& step : timeline.steps) {
    const bool counts = step.weight > 0 && !timeline.launches[step.first].is_after_break;
    spell.steps += counts ? 1 : 0;
    for (int index = 0; index < step.count; ++index) {
      const delay::Launch& launch = timeline.launches[step.first + index];
      if (counts && ended != delay::kUnseen && launch.called > ended) {
        lulls_by_place[step.place + index].push_back({ended, launch.called});
      }
      ended = std::max({ended, launch.called, launch.end});
    }
  }
  for (const auto& [place, lulls] : lulls_by_place) {
    const double feeding = feeding_time_in(lulls, rank, profiler);
    for (const Period lull : lulls) {
      if (lull.until - feeding > lull.from) {
        spell.periods.push_back({lull.from, lull.until - feeding});
      }
    }
  }
  std::ranges::sort(spell.periods, {}, &Period::from);
  return spell;
}

bool is_same_code(const Whereabouts& one, const Whereabouts& other) {
  return one.site && other.site ? one.site->function == other.site->function
                                : one.range == other.range;
}

}  // namespace

std::vector<Whereabouts> places_while_idle(const delay::Model& model, HostProfiler& profiler,
                                           const std::vector<int>& ranks, double step) {
  std::vector<Spell> spells;
  for (const int rank : some_of(ranks)) {
    spells.push_back(idle_spell_of(model.timelines()[rank], rank, profiler));
  }
  const double least = kLeastIdleShare * step;
  std::vector<Whereabouts> places =
      places_of_host_work(profiler.profile_of(spells), least, profiler.stacks());
  for (std::size_t index = 0; index < spells.size() && !places.empty(); ++index) {
    HostProfile alone = profiler.profile_of({&spells[index], 1});
    // The ranks together have shown that there are enough samples.
    alone.resolution = 0;
    const std::vector<Whereabouts> own =
        places_of_host_work(alone, delay::kMostOfIt * least, profiler.stacks());
    std::erase_if(places, [&](const Whereabouts& place) {
      return std::ranges::none_of(own,
                                  [&](const Whereabouts& its) { return is_same_code(its, place); });
    });
  }
  places.resize(std::min(places.size(), kMostIdlePlaces));
  return places;
}

}  // namespace nccltap::analysis::host
