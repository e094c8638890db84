#include "analysis/slot_estimates.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>

#include "analysis/arithmetic.h"

namespace nccltap::analysis {
namespace {

// Variances from a handful of samples are unreliable, so seats in one role share theirs.
struct SharedVariances {
  double length = 0;
  double lateness = 0;
  double at_end = 0;
  std::optional<double> step_variance;
};

Estimate estimate_of(const Moments& samples, double shared_variance) {
  const Moments moments = samples.without_outlier();
  return {.value = moments.mean,
          .variance = std::max(moments.variance(), shared_variance) / moments.count};
}

// What to assume of a slot that was never timed: that it is like the seat's other slots.
template <typename Slot>
Estimate typical_of(const std::vector<Slot>& slots, Moments Slot::*part) {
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
  SlotEstimator(const Study& study, const Stages& stages, const SlotLog& slots)
      : layout_(study.layout), stages_(stages), slots_(slots), estimates_(layout_.seats.size()) {
    for (int seat = 0; seat < std::ssize(layout_.seats); ++seat) {
      typical_lengths_.push_back(typical_of(slots.launches_of(seat), &SlotLaunches::length));
    }
    for (const auto& [role, seats] : stages.seats_by_role()) {
      share_variances(role, seats);
    }
  }

  std::vector<std::vector<SlotEstimate>> estimate() && {
    for (int group = 0; group < std::ssize(layout_.groups); ++group) {
      for (const Stages::Cohort& cohort : stages_.cohorts_of(group)) {
        std::vector<int> seats;
        for (const int member : cohort) {
          seats.push_back(layout_.groups[group].seats[member]);
          estimate_seat(seats.back());
        }
        measure_waits_from_peers(seats);
      }
    }
    return std::move(estimates_);
  }

 private:
  // Of the two kinds of sample, those that go with the slot's usual predecessor.
  [[nodiscard]] const Moments& lateness_in(int seat, std::size_t slot) const {
    const SlotLateness& lateness = slots_.lateness_of(seat)[slot];
    return lateness.direct.count > lateness.indirect.count ? lateness.direct : lateness.indirect;
  }

  void share_variances(const Stages::Role& role, const std::vector<int>& seats) {
    std::vector<SharedVariances>& shared = shared_[role];
    for (const int seat : seats) {
      shared.resize(std::max(shared.size(), slots_.launches_of(seat).size()));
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
      for (const int seat : seats) {
        if (slot < slots_.launches_of(seat).size()) {
          collect(slots_.launches_of(seat)[slot].length, lengths);
        }
        if (slot < slots_.lateness_of(seat).size()) {
          collect(lateness_in(seat, slot), lateness);
          const SlotLateness& logged = slots_.lateness_of(seat)[slot];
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
    return shared_.at(stages_.role_of(id.seat))[id.slot];
  }

  // Adds up the launches since the seat's previous meeting, and gives that meeting's slot.
  std::optional<int> walk_back(SlotId from, SlotEstimate& estimate) const {
    constexpr int kLongestWalk = 4096;
    // A communicator that was used once has no such meeting, however far back.
    if (slots_.launches_of(from.seat)[from.slot].launches < 2) {
      return std::nullopt;
    }
    SlotId at = from;
    for (int walked = 0; walked < kLongestWalk; ++walked) {
      const SlotLaunches& later = slots_.launches_of(at.seat)[at.slot];
      at = later.previous;
      if (at.seat == kNobody || !later.has_steady_previous()) {
        break;
      }
      const SlotLaunches& slot = slots_.launches_of(at.seat)[at.slot];
      if (at.seat == from.seat &&
          (slot.is_meeting || slots_.lateness_of(at.seat)[at.slot].shared_slot >= 0)) {
        return at.slot;
      }
      if (slot.length.count > 0) {
        estimate.waited += estimate_of(slot.length, shared_in(at).length);
      } else {
        estimate.waited += typical_lengths_[at.seat];
        estimate.unseen_seats.push_back(at.seat);
      }
    }
    return std::nullopt;
  }

  void estimate_seat(int seat) {
    const std::vector<SlotLateness>& slots = slots_.lateness_of(seat);
    const Estimate typical_end = typical_of(slots, &SlotLateness::at_end);
    const int count = static_cast<int>(slots.size());
    for (int slot = 0; slot < count; ++slot) {
      SlotEstimate& estimate = estimates_[seat].emplace_back();
      const Moments& lateness = lateness_in(seat, slot);
      const bool is_direct = &lateness == &slots[slot].direct;
      if (!slots_.launches_of(seat)[slot].is_meeting && lateness.count == 0) {
        continue;
      }
      const std::optional<int> before =
          is_direct ? (slot + count - 1) % count : walk_back({seat, slot}, estimate);
      sort_unique(estimate.unseen_seats);
      estimate.waited_is_known = before.has_value();
      if (lateness.count == 0) {
        continue;
      }
      estimate.samples = lateness.count;
      estimate.noise = shared_in({seat, slot}).lateness;
      estimate.step_variance = shared_in({seat, slot}).step_variance;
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
      estimate.fell_behind -= left.count > 0
                                  ? estimate_of(left, shared_in({seat, before.value_or(0)}).at_end)
                                  : typical_end;
    }
  }

  void measure_waits_from_peers(const std::vector<int>& seats) {
    std::map<int, std::vector<SlotEstimate*>> by_shared_slot;
    for (const int seat : seats) {
      for (int slot = 0; SlotEstimate & estimate : estimates_[seat]) {
        const int shared = slots_.lateness_of(seat)[slot].shared_slot;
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
  std::map<Stages::Role, std::vector<SharedVariances>> shared_;
  std::vector<Estimate> typical_lengths_;
  std::vector<std::vector<SlotEstimate>> estimates_;
};

}  // namespace

std::vector<std::vector<SlotEstimate>> estimate_slots(const Study& study, const Stages& stages,
                                                      const SlotLog& slots) {
  return SlotEstimator(study, stages, slots).estimate();
}

}  // namespace nccltap::analysis
