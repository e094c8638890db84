#include "analysis/delay/handovers.h"

#include <cmath>
#include <utility>

namespace nccltap::analysis {

// Changes between periods are compared, so a steady delay in every call, or a clock's offset, does
// not pass for a handover.
void Handovers::end_period() {
  constexpr double kLeastChange = 5e3;
  constexpr double kTolerance = 0.25;
  // A forward pass is a quarter of a step or more. Far less work says nothing of the other calls.
  constexpr double kLeastShareOfWork = 1.0 / 6;
  const Pair pair = std::exchange(open_, {});
  const double period_own = std::exchange(period_own_, 0);
  if (!pair.is_unequal() || pair.first.own < kLeastShareOfWork * period_own) {
    return;
  }
  const Pair before = std::exchange(previous_, pair);
  if (!before.is_unequal()) {
    return;
  }
  ++chances_;
  const double change = pair.first.lateness - before.first.lateness;
  if (std::abs(change) < kLeastChange) {
    return;
  }
  const double kept = (pair.second.lateness - before.second.lateness) / change;
  // A slower pace adds to the lateness in proportion to the work.
  const double growth = pair.second.own / pair.first.own;
  seen_ += kept >= 1 - kTolerance && kept <= 1 + growth + kTolerance ? 1 : 0;
}

}  // namespace nccltap::analysis
