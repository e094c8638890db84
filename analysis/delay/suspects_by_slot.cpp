#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <span>

#include "analysis/delay/slot_estimates.h"
#include "analysis/delay/suspects.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

using chronic::kLeastShare;

constexpr double kLeastSamples = 3;
// The mean of a normal distribution's positive part, in standard deviations.
constexpr double kChancePerDeviation = 0.4;

// The sums over some of an endpoint's slots.
struct SlotSums {
  MeanEstimate fell_behind;
  MeanEstimate waited;
  double noise = 0;
  double samples = 0;
  int slots = 0;
  // The standard error of `fell_behind` if all slots show one and the same lateness.
  double joint_error = 0;
  // A later stage is seen to wait for it.
  bool holds_up_others = false;
  // One slot, picked from all of the endpoint's.
  bool is_best_slot = false;

  void add(const SlotEstimate& slot) {
    fell_behind += slot.fell_behind;
    waited += slot.waited;
    noise += slot.noise;
    samples += slot.samples;
    ++slots;
    joint_error += std::sqrt(slot.fell_behind.variance);
  }
  // A few slots' means cannot show whether lateness is carried through them, and if it is, their
  // sum makes a straggler of a rank that is a percent slower.
  [[nodiscard]] bool may_be_carried_chance() const {
    constexpr int kFewSlots = 12;
    constexpr double kJointErrors = 4;
    return slots > 1 && slots <= kFewSlots && fell_behind.value < kJointErrors * joint_error;
  }
  // By itself, waiting less than its peers elsewhere is not held against it.
  [[nodiscard]] double delay() const {
    return fell_behind.value - (holds_up_others ? waited.value : std::max(waited.value, 0.0));
  }

  // `rivals` is the number of endpoints in its role.
  [[nodiscard]] bool stands_out(double period, std::size_t rivals) const {
    // All the lateness may lie in one slot, so more slots do not make up for few samples of each.
    const double periods = std::max(samples / std::max(slots, 1), 1.0);
    // The best of many slots must pass a stricter test.
    const double standard_errors =
        chronic::standard_errors(rivals, periods) + (is_best_slot ? 1 : 0);
    const double chance = kChancePerDeviation * std::sqrt(noise) / period;
    const double own = fell_behind.value - waited.value;
    return samples >= kLeastSamples && delay() >= kLeastShare * period &&
           delay() >= chronic::least_over_chance(chance) * period &&
           (holds_up_others ||
            fell_behind.value >= standard_errors * std::sqrt(fell_behind.variance)) &&
           own >= standard_errors * std::sqrt(fell_behind.variance + waited.variance);
  }
};

SlotSums sum_of(std::span<const SlotEstimate> slots) {
  SlotSums sum;
  for (const SlotEstimate& slot : slots) {
    sum.add(slot);
  }
  return sum;
}

// Of the lateness from slot to slot; see chronic::kCarriedBelow.
std::optional<double> von_neumann_ratio(std::span<const SlotEstimate> slots) {
  constexpr float kLeastSlots = 4;
  Moments lateness;
  std::vector<double> squared_steps;
  const SlotEstimate* previous = nullptr;
  for (const SlotEstimate& slot : slots) {
    if (slot.samples > 0) {
      lateness.add(static_cast<float>(slot.fell_behind.value));
      const double step =
          slot.fell_behind.value - (previous != nullptr ? previous : &slot)->fell_behind.value;
      squared_steps.push_back(step * step);
      previous = &slot;
    }
  }
  if (lateness.count < kLeastSlots || lateness.squares < 1e6) {
    return std::nullopt;
  }
  return mean_of(squared_steps) * lateness.count / lateness.squares;
}

// Lateness that arises anew at a sync point differs from that at the one before by at least its own
// spread, and by a part of that where a rank's pace varies by step. Where it hardly differs, it was
// carried. Slots count by how much lateness they show.
bool neighbours_show_carrying(std::span<const SlotEstimate> slots) {
  constexpr double kMostStepVariance = 0.1;
  double carried = 0;
  double all = 0;
  for (const SlotEstimate& slot : slots) {
    if (slot.step_variance) {
      const double spread = std::sqrt(slot.noise);
      carried += *slot.step_variance < kMostStepVariance * slot.noise ? spread : 0;
      all += spread;
    }
  }
  return carried * 3 > all;
}

class SlotSearch {
 public:
  SlotSearch(const ScannedJob& job, const Stages& stages, const DelayLog& delays,
             const SlotLog& slots)
      : job_(job),
        stages_(stages),
        delays_(delays),
        estimates_(estimate_slots(job, stages, slots)),
        is_late_(job.layout.ranks.size()) {
    for (int endpoint = 0; endpoint < std::ssize(estimates_); ++endpoint) {
      const SlotSums all = sum_of(estimates_[endpoint]);
      if (all.samples > 0 && all.fell_behind.value >= kLeastShare * period_of(endpoint)) {
        is_late_[job.layout.endpoints[endpoint].rank] = true;
      }
      if (const std::optional<double> ratio = von_neumann_ratio(estimates_[endpoint])) {
        ratios_[stages.role_of(endpoint)].push_back(*ratio);
      }
    }
  }

  [[nodiscard]] std::vector<Suspect> search() const {
    std::vector<bool> has_shifted_slots;
    has_shifted_slots.reserve(job_.layout.groups.size());
    for (const ProcessGroup& group : job_.layout.groups) {
      has_shifted_slots.push_back(a_member_has_gaps(job_, group));
    }
    std::vector<Suspect> suspects;
    for (int endpoint = 0; endpoint < std::ssize(estimates_); ++endpoint) {
      const int rank = job_.layout.endpoints[endpoint].rank;
      if (job_.scan.ranks[rank].is_fully_timed() ||
          has_shifted_slots[job_.layout.endpoints[endpoint].group]) {
        continue;
      }
      if (const std::optional<Suspect> suspect = examine(endpoint)) {
        suspects.push_back(*suspect);
      }
    }
    return suspects;
  }

 private:
  [[nodiscard]] double period_of(int endpoint) const {
    const RankScan& rank = job_.scan.ranks[job_.layout.endpoints[endpoint].rank];
    const auto length = static_cast<double>(rank.last_ns.value_or(0) - rank.first_ns.value_or(0));
    const auto launches = static_cast<double>(job_.scan.endpoints[endpoint].launches);
    return std::max(
        length * static_cast<double>(estimates_[endpoint].size()) / std::max(launches, 1.0), 1.0);
  }

  // It may have waited, unseen, for a rank that is late too.
  [[nodiscard]] bool may_hide_a_wait(int own) const {
    const Layout& layout = job_.layout;
    const ProcessGroup& group = layout.group_of(own);
    const auto is_late = [&](int endpoint) {
      return endpoint != kNobody && endpoint != own && is_late_[layout.endpoints[endpoint].rank];
    };
    if (job_.scan.endpoints[own].sync_points > 0 && std::ranges::any_of(group.endpoints, is_late)) {
      return true;
    }
    return std::ranges::any_of(job_.scan.endpoints[own].peers, [&](const auto& peer) {
      return is_late(layout.endpoint_in(group, peer.first));
    });
  }

  [[nodiscard]] bool is_usable(const SlotEstimate& slot) const {
    return slot.samples > 0 && slot.waited_is_known &&
           std::ranges::none_of(slot.unseen_endpoints,
                                [&](int endpoint) { return may_hide_a_wait(endpoint); });
  }

  [[nodiscard]] std::optional<Suspect> examine(int endpoint) const {
    const double period = period_of(endpoint);
    const std::size_t rivals = stages_.endpoints_by_role().at(stages_.role_of(endpoint)).size();
    const bool holds_up_others =
        held_up_a_receiver(job_.layout, stages_, endpoint, [&](int theirs) {
          const SlotSums sum = sum_of(estimates_[theirs]);
          return std::min(sum.fell_behind.value, sum.waited.value) >=
                 kLeastShare * period_of(theirs);
        });
    SlotSums all{.holds_up_others = holds_up_others};
    SlotSums direct;
    SlotSums worst;
    MeanEstimate waited;
    double peak = 0;
    for (const SlotEstimate& slot : estimates_[endpoint]) {
      peak = std::max(peak, slot.fell_behind.value);
      waited += slot.waited_is_known ? slot.waited : MeanEstimate{};
      if (!is_usable(slot)) {
        continue;
      }
      all.add(slot);
      if (slot.waited.variance == 0) {
        direct.add(slot);
      }
      SlotSums alone{.holds_up_others = holds_up_others, .is_best_slot = true};
      alone.add(slot);
      if (alone.delay() > worst.delay() && alone.stands_out(period, rivals)) {
        worst = alone;
      }
    }
    const auto ratios = ratios_.find(stages_.role_of(endpoint));
    const bool carries =
        neighbours_show_carrying(estimates_[endpoint]) ||
        (ratios != ratios_.end() && median_of(ratios->second) < chronic::kCarriedBelow);
    SlotSums shown = worst;
    for (const SlotSums& sum : {direct, all}) {
      if (!carries && !sum.may_be_carried_chance() && sum.stands_out(period, rivals)) {
        shown = sum;
      }
    }
    const bool surely_waited = waited.value > 2 * std::sqrt(waited.variance);
    if (shown.samples == 0 ||
        !chronic::is_long_enough(shown.delay(), peak, delays_.of_endpoint(endpoint).main_cause()) ||
        (surely_waited && chronic::may_be_second_hand(waited.value, peak, shown.delay(), period))) {
      return std::nullopt;
    }
    const RankScan& rank = job_.scan.ranks[job_.layout.endpoints[endpoint].rank];
    const bool in_pattern = rank.pattern && rank.pattern->launches_on.contains(endpoint);
    const bool is_late = shown.fell_behind.value >= shown.delay() / 2;
    return Suspect{.endpoint = endpoint,
                   .delay = shown.delay(),
                   .period = period,
                   .period_is_step = in_pattern && rank.pattern->launches_on.at(endpoint) ==
                                                       std::ssize(estimates_[endpoint]),
                   .observations = rounded(shown.samples),
                   .sampled = true,
                   .is_late = is_late,
                   .cause = is_late ? delays_.of_endpoint(endpoint).main_cause() : Cause::unknown};
  }

  const ScannedJob& job_;
  const Stages& stages_;
  const DelayLog& delays_;
  std::vector<std::vector<SlotEstimate>> estimates_;
  // By rank, whoever's fault it is.
  std::vector<bool> is_late_;
  std::map<Stages::StageKey, std::vector<double>> ratios_;
};

}  // namespace

std::vector<Suspect> suspects_by_slot(const ScannedJob& job, const Stages& stages,
                                      const DelayLog& delays, const SlotLog& slots) {
  if (!slots.is_needed()) {
    return {};
  }
  return SlotSearch(job, stages, delays, slots).search();
}

}  // namespace nccltap::analysis
