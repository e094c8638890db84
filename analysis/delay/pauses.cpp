#include "analysis/delay/pauses.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis::delay {
namespace {

// A scheduler alone can hold a thread for tens of milliseconds.
constexpr double kLeastPause = 50e6;
// A record this short has shown so little of its noise that a pause must be a whole step long.
constexpr double kStepsThatShowNoise = 10;
// A host's delays, such as collections of garbage, are more alike than a GPU's.
constexpr double kPauseOverRivalsOnHost = 2.5;

// Of delays, the longest first: those that only a few ranks reach, and that are clear of the rest.
std::span<const Excess> outstanding_of(const Model& model, std::span<const Excess> delays,
                                       double floor, double over_rivals) {
  std::size_t count = 0;
  std::set<int> ranks;
  // All ranks of a host may pause at once.
  std::set<const JobStep*> moments;
  for (std::size_t index = 0; index < delays.size(); ++index) {
    const auto [step, delay] = delays[index];
    if (ranks.insert(step->rank).second) {
      moments.insert(model.sample.step_at(step->middle()));
    }
    if (moments.size() > kFewPauses || 2 * ranks.size() > model.timelines().size()) {
      break;
    }
    const double rival = index + 1 < delays.size() ? delays[index + 1].ns : 0;
    count = delay >= std::max(over_rivals * rival, floor) ? index + 1 : count;
  }
  return delays.first(count);
}

}  // namespace

std::vector<const RankStep*> find_pauses(const Model& model, std::span<const Series> by_rank,
                                         const std::unordered_set<const RankStep*>& on_host) {
  const auto steps = static_cast<double>(model.sample.steps.size());
  const double share = std::max(kPauseShare, std::sqrt(kStepsThatShowNoise / steps));
  const double floor = std::max(kLeastPause, share * model.sample.usual_length);
  Series delays;
  for (const Series& series : by_rank) {
    std::vector<double> excesses(series.size());
    std::ranges::transform(series, excesses.begin(), &Excess::ns);
    const double usual = std::max(median_of(std::move(excesses)), 0.0);
    for (const auto& [step, ns] : series) {
      if (ns - usual >= floor / kPauseOverRivals) {
        delays.push_back({step, ns - usual});
      }
    }
  }
  std::ranges::stable_sort(delays, std::greater{}, &Excess::ns);
  std::vector<const RankStep*> pauses;
  for (const Excess& pause : outstanding_of(model, delays, floor, kPauseOverRivals)) {
    pauses.push_back(pause.step);
  }
  // The noise of the GPUs' work does not explain a host's pause.
  const double shortest = pauses.empty() ? -kUnseen : delays[pauses.size() - 1].ns;
  std::erase_if(delays, [&](const Excess& delay) { return !on_host.contains(delay.step); });
  for (const Excess& pause : outstanding_of(model, delays, floor, kPauseOverRivalsOnHost)) {
    if (pause.ns < shortest) {
      pauses.push_back(pause.step);
    }
  }
  return pauses;
}

}  // namespace nccltap::analysis::delay
