#include "analysis/delay/slot_log.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace nccltap::analysis {

void Moments::add(float value) {
  least = count == 0 ? value : std::min(least, value);
  most = count == 0 ? value : std::max(most, value);
  const double before = value - mean;
  count += 1;
  mean += before / count;
  squares += before * (value - mean);
}

Moments Moments::without_outlier() const {
  constexpr float kLeastSamples = 5;
  constexpr double kDeviations = 6;
  if (count < kLeastSamples) {
    return *this;
  }
  const double furthest = most - mean > mean - least ? most : least;
  Moments rest{.mean = mean + ((mean - furthest) / (count - 1)), .count = count - 1};
  rest.squares = std::max(squares - ((furthest - mean) * (furthest - rest.mean)), 0.0);
  return std::abs(furthest - rest.mean) > kDeviations * std::sqrt(rest.variance()) ? rest : *this;
}

SlotLog::SlotLog(const ScannedJob& job) {
  needed_ = std::ranges::any_of(job.scan.ranks, [](const RankScan& rank) {
    return rank.placed_launches > 0 && !rank.is_fully_timed();
  });
  if (!needed_) {
    return;
  }
  latest_.resize(job.layout.ranks.size());
  timed_.resize(job.layout.endpoints.size());
  for (int endpoint = 0; endpoint < std::ssize(job.layout.endpoints); ++endpoint) {
    launches_.emplace_back(slots_of(job, endpoint));
    lateness_.emplace_back(job.scan.endpoints[endpoint].sync_points > 0 ? slots_of(job, endpoint)
                                                                        : 0);
  }
}

void SlotLog::add_launch(const RowContext& context) {
  const Entry& launch = *context.launch;
  if (launch.endpoint == kNobody || (!launch.traits.timed && context.is_alone)) {
    return;
  }
  const SlotId previous =
      std::exchange(latest_[context.owner.rank], {launch.endpoint, launch.slot});
  if (launch.traits.first_use || launch.traits.warming_up) {
    return;
  }
  SlotLaunches& slot = launches_[launch.endpoint][launch.slot];
  if (slot.majority == 0) {
    slot.previous = previous;
  }
  slot.majority += slot.previous == previous ? 1 : -1;
  ++slot.launches;
  slot.is_sync_point = context.kind == Kind::coll;
  if (launch.traits.timed) {
    slot.length.add(static_cast<float>(launch.length()));
  }
}

void SlotLog::add_sync_point(const Match& match, const Stages::PeerSet& peer_set,
                             const MedianOfOthers& arrivals, const MedianOfOthers& ends) {
  if (match.of_any.warming_up) {
    return;
  }
  for (const int member : peer_set) {
    const Entry& entry = match.members[member];
    std::vector<SlotLateness>& slots = lateness_[entry.endpoint];
    // A file that is still being written may have gained its first sync point since the first pass.
    if (std::cmp_greater_equal(entry.slot, slots.size())) {
      continue;
    }
    SlotLateness& slot = slots[entry.slot];
    const double lateness = entry.arrival - arrivals.without(entry.arrival);
    const double doubt = entry.traits.polled ? entry.uncertainty : 0;
    (entry.traits.follows_sync_point ? slot.direct : slot.indirect)
        .add(static_cast<float>(lateness - std::clamp(lateness, -doubt, doubt)));
    slot.at_end.add(entry.traits.polled ? 0
                                        : static_cast<float>(entry.end - ends.without(entry.end)));
    slot.shared_slot = match.members[peer_set.front()].slot;
    const TimedSyncPoint before = std::exchange(timed_[entry.endpoint], {entry.seq, lateness});
    if (before.seq == entry.seq - 1) {
      slot.steps.add(static_cast<float>(lateness - before.lateness));
    }
  }
}

}  // namespace nccltap::analysis
