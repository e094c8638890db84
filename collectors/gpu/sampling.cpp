#include "collectors/gpu/sampling.h"

#include <algorithm>

#include "model/numbers.h"

namespace nccltap {
namespace {

constexpr std::int64_t kWindow = 50 * kMillisecond;
// The rest of 1% is for what the callers do not measure.
constexpr double kBudget = 0.008;
// An untimed launch has a cost too. Where that alone is over budget, timing may still add this.
constexpr double kLeastBudgetForTiming = 0.001;
constexpr unsigned kSparsestShift = 10;
// Anything longer was the scheduler's doing.
constexpr std::int64_t kLongestCost = 200 * kMicrosecond;

}  // namespace

void SampleGovernor::count(bool was_timed, std::int64_t cost_ns) {
  Cost& cost = was_timed ? timed_ : untimed_;
  cost.launches += 1;
  cost.total_ns += static_cast<double>(std::min(cost_ns, kLongestCost));
}

unsigned SampleGovernor::decide(std::int64_t now) {
  const auto wall = static_cast<double>(now - window_start_);
  if (wall < kWindow) {
    return shift_;
  }
  window_start_ = now;
  const double launches = timed_.launches + untimed_.launches;
  if (launches == 0) {
    // A pause between steps says nothing about the next step.
    return shift_;
  }
  for (Cost* cost : {&timed_, &untimed_}) {
    *cost = {.mean_ns = cost->launches > 0 ? cost->total_ns / cost->launches : cost->mean_ns};
  }

  const double floor = launches * untimed_.mean_ns / wall;
  const double budget = std::max(kBudget - floor, kLeastBudgetForTiming);
  double extra = launches * (timed_.mean_ns - untimed_.mean_ns) / wall;
  unsigned wanted = 0;
  for (; extra > budget && wanted < kSparsestShift; ++wanted) {
    extra /= 2;
  }
  // Quick to back off, slow to return.
  shift_ = wanted >= shift_ ? wanted : shift_ - 1;
  return shift_;
}

}  // namespace nccltap
