#pragma once

#include <cstddef>
#include <numeric>
#include <vector>

namespace nccltap::analysis {

// Union-find over the numbers from 0.
class DisjointSets {
 public:
  explicit DisjointSets(std::size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  [[nodiscard]] int root_of(int item) {
    while (parents_[item] != item) {
      parents_[item] = parents_[parents_[item]];
      item = parents_[item];
    }
    return item;
  }

  // False if they were joined already. The lower root stays.
  bool join(int one, int other) {
    const int first = root_of(one);
    const int second = root_of(other);
    if (first < second) {
      parents_[second] = first;
    } else {
      parents_[first] = second;
    }
    return first != second;
  }

 private:
  std::vector<int> parents_;
};

}  // namespace nccltap::analysis
