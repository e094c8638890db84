#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <utility>
#include <vector>

namespace nccltap::chrome {

struct LaneSpan {
  std::int64_t start = 0;
  std::int64_t end = 0;
};

// Viewers take overlapping slices on one row for nested ones, so a track has several rows.
class Lanes {
 public:
  struct Assignment {
    // From 0. A new lane gets the next number.
    std::size_t lane = 0;
    LaneSpan span;
  };

  // An overlap within the slack is error in the clock, not concurrency: the start moves by it.
  [[nodiscard]] Assignment place(LaneSpan span, std::int64_t slack);

 private:
  // The first lanes are tried in order, so that slices gather at the top.
  std::vector<std::int64_t> first_ends_;
  // A large group can need thousands more. These are kept by their ends.
  std::set<std::pair<std::int64_t, std::size_t>> others_;
};

}  // namespace nccltap::chrome
