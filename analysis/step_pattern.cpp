#include "analysis/step_pattern.h"

#include <algorithm>
#include <cstddef>
#include <set>

namespace nccltap::analysis {
namespace {

using Keys = std::span<const std::uint32_t>;

constexpr std::size_t kLeastRepeats = 3;

struct Repetition {
  std::size_t period = 0;
  // Where it first repeats whole, and how many launches equal the one a period later.
  std::size_t first = 0;
  std::size_t matches = 0;

  [[nodiscard]] std::size_t explained() const { return period == 0 ? 0 : matches + period; }
};

// The shortest period of the longest repeating stretch at the start, or 0. The Z algorithm.
std::size_t period_at_start(Keys keys) {
  std::vector<std::uint32_t> common(keys.size());
  std::size_t best = 0;
  std::size_t reach = 0;
  std::size_t left = 0;
  std::size_t right = 0;
  for (std::size_t shift = 1; shift <= keys.size() / 2 && reach < keys.size(); ++shift) {
    std::size_t length =
        shift < right ? std::min<std::size_t>(right - shift, common[shift - left]) : 0;
    while (shift + length < keys.size() && keys[length] == keys[shift + length]) {
      ++length;
    }
    common[shift] = static_cast<std::uint32_t>(length);
    if (shift + length > right) {
      left = shift;
      right = shift + length;
    }
    if (length >= shift && shift + length > reach) {
      best = shift;
      reach = shift + length;
    }
  }
  return best;
}

Repetition measure(Keys keys, std::size_t period) {
  Repetition repetition{.period = period};
  std::size_t run = 0;
  bool whole = false;
  for (std::size_t index = 0; period > 0 && index + period < keys.size(); ++index) {
    run = keys[index] == keys[index + period] ? run + 1 : 0;
    repetition.matches += run > 0 ? 1 : 0;
    if (!whole && run == period) {
      whole = true;
      repetition.first = index + 1 - period;
    }
  }
  const bool enough = repetition.matches >= (kLeastRepeats - 1) * period;
  return whole && enough && repetition.explained() * 2 >= keys.size() ? repetition : Repetition{};
}

// Tries a few places, since the start holds set-up and any one may be near a checkpoint.
Repetition find_repetition(Keys keys) {
  Repetition best;
  for (const std::size_t from : {keys.size() / 8, keys.size() / 3, keys.size() * 3 / 5}) {
    const std::size_t period = period_at_start(keys.subspan(from));
    if (period == best.period) {
      break;
    }
    if (const Repetition found = measure(keys, period); found.explained() > best.explained()) {
      best = found;
    }
  }
  return best;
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
}

const std::optional<StepPattern>& PatternFinder::pattern() {
  search();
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

// A job that logs a metric every few steps repeats exactly only that often. Gives the length of the
// true step: one of several different large calls, which fills `step` but for a few tiny ones.
std::size_t PatternFinder::without_bookkeeping(Keys step, std::size_t first) const {
  constexpr float kTiny = 4096;
  const auto launches = std::span(launches_).subspan(first, step.size());
  if (std::ranges::any_of(launches, &Launch::p2p)) {
    return step.size();
  }
  const std::size_t period = period_at_start(step.subspan(step.size() / 8));
  const Repetition inner = measure(step, period);
  if (inner.period == 0) {
    return step.size();
  }
  const Keys inner_step = step.subspan(inner.first, inner.period);
  const std::set<std::uint32_t> regular(inner_step.begin(), inner_step.end());
  for (std::size_t index = 0; index < step.size(); ++index) {
    if (!regular.contains(step[index]) && launches[index].bytes > kTiny) {
      return step.size();
    }
  }
  // One or two calls that repeat are the layers of a step, not a step.
  return regular.size() > 2 ? inner.period : step.size();
}

void PatternFinder::search() {
  if (searched_) {
    return;
  }
  searched_ = true;
  std::vector<std::uint32_t> keys(launches_.size());
  for (const bool by_shape : {false, true}) {
    StepPattern pattern{.by_shape = by_shape};
    std::ranges::transform(launches_, keys.begin(),
                           [&](const Launch& launch) { return pattern.key_of(launch.signature); });
    Repetition found = find_repetition(keys);
    if (found.period == 0) {
      continue;
    }
    const Keys step = Keys(keys).subspan(found.first, found.period);
    if (const std::size_t period = without_bookkeeping(step, found.first); period < found.period) {
      const Repetition shorter = measure(Keys(keys).subspan(found.first, found.period), period);
      found = {.period = period, .first = found.first + shorter.first};
    }
    pattern.first = static_cast<std::int64_t>(found.first);
    pattern.launches = static_cast<std::int64_t>(found.period);
    pattern.marker = keys[found.first];
    for (const Launch& launch : std::span(launches_).subspan(found.first, found.period)) {
      pattern.calls += launch.calls;
      ++pattern.launches_on[launch.seat];
    }
    pattern_ = std::move(pattern);
    return;
  }
}

}  // namespace nccltap::analysis
