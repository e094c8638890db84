#include "analysis/numbers/interval_union.h"

#include <algorithm>

namespace nccltap::analysis {

void IntervalUnion::insert(double from, double to) {
  Piece* const begin = pieces_.data();
  if (count_ == pieces_.size()) {
    count_ /= 2;
    std::copy_n(begin + count_, count_, begin);
  }
  std::size_t after = count_;
  while (after > 0 && pieces_[after - 1].from > to) {
    --after;
  }
  std::size_t place = after;
  while (place > 0 && pieces_[place - 1].to >= from) {
    const Piece& overlapping = pieces_[--place];
    from = std::min(from, overlapping.from);
    to = std::max(to, overlapping.to);
    length_ -= overlapping.to - overlapping.from;
  }
  // It takes the place of all that it overlaps.
  if (place == after) {
    std::copy_backward(begin + after, begin + count_, begin + count_ + 1);
  } else if (place + 1 < after) {
    std::copy(begin + after, begin + count_, begin + place + 1);
  }
  count_ = count_ + 1 - (after - place);
  pieces_[place] = {.from = from, .to = to};
  length_ += to - from;
}

}  // namespace nccltap::analysis
