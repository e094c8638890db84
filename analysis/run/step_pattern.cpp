#include "analysis/run/step_pattern.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "analysis/run/step_search.h"

namespace nccltap::analysis {
namespace {

// Where the rotation of the step begins that sorts first; nothing if several do.
std::optional<std::int64_t> least_rotation(std::span<const PatternFinder::LaunchShape> step,
                                           Detail detail) {
  const auto at = [&](std::size_t index) { return step[index % step.size()].likeness(detail); };
  std::size_t best = 0;
  for (std::size_t rival = 1, same = 0; rival < step.size();) {
    if (same == step.size()) {
      return std::nullopt;
    }
    if (at(best + same) == at(rival + same)) {
      ++same;
      continue;
    }
    if (at(best + same) > at(rival + same)) {
      best = std::max(best + same + 1, rival);
      rival = best + 1;
    } else {
      rival += same + 1;
    }
    same = 0;
  }
  return static_cast<std::int64_t>(best);
}

}  // namespace

void PatternFinder::make_room() {
  search();
  if (first_unfinished_) {
    launches_.pop_back();
  } else {
    launches_.erase(launches_.begin(), launches_.begin() + (kWindow / 2));
  }
}

void PatternFinder::mark_unfinished() {
  if (!first_unfinished_) {
    first_unfinished_ = launches_.size() - 1;
  }
  if (unfinished_until_ < seen_ - 1) {
    unfinished_from_ = seen_ - 1;
  }
  unfinished_until_ = seen_;
}

const std::optional<StepPattern>& PatternFinder::pattern() {
  search();
  if (pattern_) {
    pattern_->end = unfinished_until_ == seen_ ? unfinished_from_ : seen_;
  }
  return pattern_;
}

bool PatternFinder::broke_pattern() {
  constexpr std::size_t kLookBack = 2;
  search();
  if (!pattern_ || !first_unfinished_) {
    return false;
  }
  const auto period = static_cast<std::size_t>(pattern_->launches);
  const std::size_t last = *first_unfinished_;
  for (std::size_t index = std::max(last - std::min(last, kLookBack), period); index <= last;
       ++index) {
    if (pattern_->key_of(launches_[index].signature) !=
        pattern_->key_of(launches_[index - period].signature)) {
      return true;
    }
  }
  return false;
}

void PatternFinder::search() {
  if (std::exchange(searched_, true)) {
    return;
  }
  const std::optional<FoundSteps> found = search_steps(launches_);
  if (!found) {
    return;
  }
  StepPattern& pattern = pattern_.emplace(
      StepPattern{.early_starts = {found->early_starts.begin(), found->early_starts.end()},
                  .first = static_cast<std::int64_t>(found->first),
                  .unsettled_steps = found->unsettled_steps,
                  .launches = static_cast<std::int64_t>(found->period),
                  .by_shape = found->by_shape});
  pattern.marker = pattern.key_of(launches_[found->first].signature);
  pattern.closer = pattern.key_of(launches_[found->first + found->period - 1].signature);
  const std::span step = std::span(launches_).subspan(found->first, found->period);
  // With no more detail than it takes: ranks differ in their shards' sizes, and at a ring's ends.
  for (const Detail detail : {Detail::size, Detail::direction, Detail::operation}) {
    pattern.landmark = least_rotation(step, detail).value_or(pattern.landmark);
  }
  for (const LaunchShape& launch : step) {
    pattern.calls += launch.calls;
    pattern.sends_or_receives = pattern.sends_or_receives || launch.p2p;
    pattern.trains = pattern.trains || launch.trains();
  }
}

}  // namespace nccltap::analysis
