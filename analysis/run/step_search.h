#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "analysis/run/step_pattern.h"

namespace nccltap::analysis {

// Where a rank's steps are among its launches.
struct FoundSteps {
  // The first launch of the first step that is like the rest, and how many such a step has.
  std::size_t first = 0;
  std::size_t period = 0;
  bool by_shape = false;
  // As in StepPattern.
  std::vector<std::size_t> early_starts;
  int unsettled_steps = 0;
};

// A step is the sequence of launches that repeats for the longest time. Nothing unless one comes
// at least three times, and outweighs the launches that are no part of it.
[[nodiscard]] std::optional<FoundSteps> search_steps(
    std::span<const PatternFinder::LaunchShape> launches);

}  // namespace nccltap::analysis
