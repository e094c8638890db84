#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace nccltap::analysis {

struct Stretch {
  std::size_t first = 0;
  // One past its last.
  std::size_t end = 0;
  // The median inside, and how far that is above the median outside.
  double level = 0;
  double rise = 0;
};

// The part of a series that lies above the rest, if one does by more than the scatter explains.
[[nodiscard]] std::optional<Stretch> raised_stretch_of(std::span<const double> values);

}  // namespace nccltap::analysis
