#pragma once

#include <array>
#include <cstddef>

namespace nccltap::analysis {

// The length of a union of intervals that come roughly in order.
class IntervalUnion {
 public:
  void add(double from, double to) {
    if (count_ > 0 && count_ < pieces_.size() && pieces_[count_ - 1].to < from) {
      pieces_[count_++] = {.from = from, .to = to};
      length_ += to - from;
    } else {
      insert(from, to);
    }
  }
  [[nodiscard]] double length() const { return length_; }

 private:
  struct Piece {
    double from = 0;
    double to = 0;
  };

  void insert(double from, double to);

  double length_ = 0;
  std::size_t count_ = 0;
  // The latest, disjoint and in order.
  std::array<Piece, 32> pieces_{};
};

}  // namespace nccltap::analysis
