#include "analysis/delay/slot_estimates.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

// Variances from a handful of samples are unreliable, so endpoints in one role share theirs.
struct SharedVariances {
  double length = 0;
  double lateness = 0;
  double at_end = 0;
  std::optional<double> step_variance;
};

MeanEstimate estimate_of(const Moments& samples, double shared_variance) {
  const Moments moments = samples.without_outlier();
  return {.value = moments.mean,
          .variance = std::max(moments.variance(), shared_variance) / moments.count};
}

// What to assume of a slot that was never timed: that it is like the endpoint's other slots.
template <typename Slot>
MeanEstimate typical_of(const std::vector<Slot>& slots, Moments Slot::*part) {
  Moments means;
  for (const Slot& slot : slots) {
    if ((slot.*part).count > 0) {
      means.add(static_cast<float>((slot.*part).without_outlier().mean));
    }
  }
  return {.value = means.mean, .variance = means.variance()};
}

class SlotEstimator {
 public:
  SlotEstimator(const ScannedJob& job, const Stages& stages, const SlotLog& slots)
      : layout_(job.layout), stages_(stages), slots_(slots), estimates_(layout_.endpoints.size()) {
    for (int endpoint = 0; endpoint < std::ssize(layout_.endpoints); ++endpoint) {
      typical_lengths_.push_back(typical_of(slots.launches_of(endpoint), &SlotLaunches::length));
    }
    for (const auto& [role, endpoints] : stages.endpoints_by_role()) {
      share_variances(role, endpoints);
    }
  }

  std::vector<std::vector<SlotEstimate>> estimate() && {
    for (int group = 0; group < std::ssize(layout_.groups); ++group) {
      for (const Stages::PeerSet& peer_set : stages_.peer_sets_of(group)) {
        std::vector<int> endpoints;
        for (const int member : peer_set) {
          endpoints.push_back(layout_.groups[group].endpoints[member]);
          estimate_endpoint(endpoints.back());
        }
        measure_waits_from_peers(endpoints);
      }
    }
    return std::move(estimates_);
  }

 private:
  // Of the two kinds of sample, those that go with the slot's usual predecessor.
  [[nodiscard]] const Moments& lateness_in(int endpoint, std::size_t slot) const {
    const SlotLateness& lateness = slots_.lateness_of(endpoint)[slot];
    return lateness.direct.count > lateness.indirect.count ? lateness.direct : lateness.indirect;
  }

  void share_variances(const Stages::StageKey& role, const std::vector<int>& endpoints) {
    std::vector<SharedVariances>& shared = shared_[role];
    for (const int endpoint : endpoints) {
      shared.resize(std::max(shared.size(), slots_.launches_of(endpoint).size()));
    }
    const auto collect = [](const Moments& moments, std::vector<double>& variances) {
      if (moments.count > 1) {
        variances.push_back(moments.without_outlier().variance());
      }
    };
    for (std::size_t slot = 0; slot < shared.size(); ++slot) {
      std::vector<double> lengths;
      std::vector<double> lateness;
      std::vector<double> at_end;
      std::vector<double> step_variances;
      for (const int endpoint : endpoints) {
        if (slot < slots_.launches_of(endpoint).size()) {
          collect(slots_.launches_of(endpoint)[slot].length, lengths);
        }
        if (slot < slots_.lateness_of(endpoint).size()) {
          collect(lateness_in(endpoint, slot), lateness);
          const SlotLateness& logged = slots_.lateness_of(endpoint)[slot];
          collect(logged.at_end, at_end);
          collect(logged.steps, step_variances);
          if (logged.steps.count == 1) {
            step_variances.push_back(logged.steps.mean * logged.steps.mean);
          }
        }
      }
      shared[slot] = {.length = trimmed_mean_of(lengths),
                      .lateness = trimmed_mean_of(lateness),
                      .at_end = trimmed_mean_of(at_end)};
      if (!step_variances.empty()) {
        shared[slot].step_variance = trimmed_mean_of(step_variances);
      }
    }
  }

  [[nodiscard]] const SharedVariances& shared_in(SlotId id) const {
    return shared_.at(stages_.role_of(id.endpoint))[id.slot];
  }

  // Adds up the launches since the endpoint's previous sync point, and gives that sync point's
  // slot.
  std::optional<int> walk_back(SlotId from, SlotEstimate& estimate) const {
    constexpr int kLongestWalk = 4096;
    // A communicator that was used once has no such sync point, however far back.
    if (slots_.launches_of(from.endpoint)[from.slot].launches < 2) {
      return std::nullopt;
    }
    SlotId at = from;
    for (int walked = 0; walked < kLongestWalk; ++walked) {
      const SlotLaunches& later = slots_.launches_of(at.endpoint)[at.slot];
      at = later.previous;
      if (at.endpoint == kNobody || !later.has_steady_previous()) {
        break;
      }
      const SlotLaunches& slot = slots_.launches_of(at.endpoint)[at.slot];
      if (at.endpoint == from.endpoint &&
          (slot.is_sync_point || slots_.lateness_of(at.endpoint)[at.slot].shared_slot >= 0)) {
        return at.slot;
      }
      if (slot.length.count > 0) {
        estimate.waited += estimate_of(slot.length, shared_in(at).length);
      } else {
        estimate.waited += typical_lengths_[at.endpoint];
        estimate.unseen_endpoints.push_back(at.endpoint);
      }
    }
    return std::nullopt;
  }

  void estimate_endpoint(int endpoint) {
    const std::vector<SlotLateness>& slots = slots_.lateness_of(endpoint);
    const MeanEstimate typical_end = typical_of(slots, &SlotLateness::at_end);
    const int count = static_cast<int>(slots.size());
    for (int slot = 0; slot < count; ++slot) {
      SlotEstimate& estimate = estimates_[endpoint].emplace_back();
      const Moments& lateness = lateness_in(endpoint, slot);
      const bool is_direct = &lateness == &slots[slot].direct;
      if (!slots_.launches_of(endpoint)[slot].is_sync_point && lateness.count == 0) {
        continue;
      }
      const std::optional<int> before =
          is_direct ? (slot + count - 1) % count : walk_back({endpoint, slot}, estimate);
      sort_unique(estimate.unseen_endpoints);
      estimate.waited_is_known = before.has_value();
      if (lateness.count == 0) {
        continue;
      }
      estimate.samples = lateness.count;
      estimate.noise = shared_in({endpoint, slot}).lateness;
      estimate.step_variance = shared_in({endpoint, slot}).step_variance;
      estimate.fell_behind = estimate_of(lateness, estimate.noise);
      // Delays are skewed, so the mean of a few is far out more often than a normal one would be.
      constexpr double kForFewSamples = 8;
      estimate.fell_behind.variance *= 1 + (kForFewSamples / (estimate.samples * estimate.samples));
      if (lateness.count == 1) {
        // It may be a one-off pause.
        estimate.fell_behind.variance += lateness.mean * lateness.mean;
      }
      // This also cancels any error in the hosts' clocks.
      const Moments left = before ? slots[*before].at_end : Moments{};
      estimate.fell_behind -=
          left.count > 0 ? estimate_of(left, shared_in({endpoint, before.value_or(0)}).at_end)
                         : typical_end;
    }
  }

  void measure_waits_from_peers(const std::vector<int>& endpoints) {
    std::map<int, std::vector<SlotEstimate*>> by_shared_slot;
    for (const int endpoint : endpoints) {
      for (int slot = 0; SlotEstimate & estimate : estimates_[endpoint]) {
        const int shared = slots_.lateness_of(endpoint)[slot].shared_slot;
        if (estimate.waited_is_known) {
          by_shared_slot[shared >= 0 ? shared : slot].push_back(&estimate);
        }
        ++slot;
      }
    }
    for (const auto& [slot, peers] : by_shared_slot) {
      if (peers.size() < 2) {
        peers.front()->waited_is_known = false;
        continue;
      }
      std::vector<double> values;
      std::vector<double> variances;
      for (const SlotEstimate* peer : peers) {
        values.push_back(peer->waited.value);
        variances.push_back(peer->waited.variance);
      }
      const MedianOfOthers others(values);
      const MedianOfOthers others_variance(variances);
      // A median's variance is about pi/2 times a mean's.
      const double shrink = std::min(1.57 / static_cast<double>(peers.size() - 1), 1.0);
      for (SlotEstimate* peer : peers) {
        peer->waited -= {others.without(peer->waited.value),
                         shrink * others_variance.without(peer->waited.variance)};
      }
    }
  }

  const Layout& layout_;
  const Stages& stages_;
  const SlotLog& slots_;
  std::map<Stages::StageKey, std::vector<SharedVariances>> shared_;
  std::vector<MeanEstimate> typical_lengths_;
  std::vector<std::vector<SlotEstimate>> estimates_;
};

}  // namespace

std::vector<std::vector<SlotEstimate>> estimate_slots(const ScannedJob& job, const Stages& stages,
                                                      const SlotLog& slots) {
  return SlotEstimator(job, stages, slots).estimate();
}

}  // namespace nccltap::analysis
