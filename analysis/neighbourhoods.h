#pragma once

#include <cstddef>
#include <vector>

#include "analysis/study.h"

namespace nccltap::analysis {

// Divides the sources into small sets that hold their busiest communicators whole. If one thread
// reads such a set, those operations are complete before they leave its cache.
class Neighbourhoods {
 public:
  // Sources that share their very busiest communicators, and so are best read in turns.
  using Circle = std::vector<int>;

  Neighbourhoods(const Study& study, std::size_t most_sources);

  [[nodiscard]] std::size_t count() const { return circles_.size(); }
  [[nodiscard]] const std::vector<Circle>& circles_in(std::size_t index) const {
    return circles_[index];
  }
  // The one that holds all of the group's members, or kNobody.
  [[nodiscard]] int home_of(const Group& group) const;
  // The part of the run's calls that may wait a whole round for their other members: those that
  // are in another neighbourhood, or may be lost.
  [[nodiscard]] double share_that_waits(const Scan& scan) const;

 private:
  const Layout& layout_;
  std::vector<std::vector<Circle>> circles_;
  // By source.
  std::vector<int> homes_;
};

}  // namespace nccltap::analysis
