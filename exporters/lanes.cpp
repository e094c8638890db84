#include "exporters/lanes.h"

#include <algorithm>

namespace nccltap::chrome {
namespace {

constexpr std::size_t kFirstLanes = 16;

}  // namespace

Lanes::Assignment Lanes::place(LaneSpan span, std::int64_t slack) {
  const auto fits_after = [&](std::int64_t end) {
    return end <= span.start || (end - span.start <= slack && end < span.end);
  };
  const auto placed_after = [&](std::int64_t end) {
    return LaneSpan{std::max(span.start, end), span.end};
  };
  for (std::size_t lane = 0; lane < first_ends_.size(); ++lane) {
    if (fits_after(first_ends_[lane])) {
      return {lane, placed_after(std::exchange(first_ends_[lane], span.end))};
    }
  }
  if (!others_.empty() && fits_after(others_.begin()->first)) {
    const auto [end, lane] = *others_.begin();
    others_.erase(others_.begin());
    others_.emplace(span.end, lane);
    return {lane, placed_after(end)};
  }

  const std::size_t lane = first_ends_.size() + others_.size();
  if (lane < kFirstLanes) {
    first_ends_.push_back(span.end);
  } else {
    others_.emplace(span.end, lane);
  }
  return {lane, span};
}

}  // namespace nccltap::chrome
