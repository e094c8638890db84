#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include "journal/open_call.h"

namespace nccltap::journal {

// The calls that wait for their turn as rows, in the order of their ids. A ring, since a deque's
// bookkeeping costs as much as reading a record.
class CallWindow {
 public:
  using CallPointer = std::unique_ptr<OpenCall>;

  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] OpenCall& operator[](std::size_t index) const { return *ring_[place_of(index)]; }
  [[nodiscard]] OpenCall& front() const { return *ring_[first_]; }
  [[nodiscard]] OpenCall& back() const { return (*this)[size_ - 1]; }

  // Null if it is not here.
  [[nodiscard]] OpenCall* find(Field id) const {
    if (empty() || id < front().id || id > back().id) {
      return nullptr;
    }
    // Ids mostly have no holes.
    auto index = static_cast<std::size_t>(id - front().id);
    if (index >= size_ || (*this)[index].id != id) {
      const auto id_at = [this](std::size_t at) { return (*this)[at].id; };
      index = *std::ranges::lower_bound(std::views::iota(std::size_t{0}, size_), id, {}, id_at);
    }
    return (*this)[index].id == id ? &(*this)[index] : nullptr;
  }

  // The caller must sort_in_last() unless its id is the highest.
  void push_back(CallPointer call) {
    if (size_ == last_place_) [[unlikely]] {
      grow();
    }
    ring_[place_of(size_++)].swap(call);
  }

  [[gnu::noinline]] void sort_in_last() {
    for (std::size_t index = size_ - 1; index > 0 && (*this)[index - 1].id > (*this)[index].id;
         --index) {
      ring_[place_of(index)].swap(ring_[place_of(index - 1)]);
    }
  }

  [[nodiscard]] CallPointer pop_front() {
    CallPointer call = std::move(ring_[first_]);
    first_ = place_of(1);
    --size_;
    return call;
  }

 private:
  [[nodiscard]] std::size_t place_of(std::size_t index) const {
    return (first_ + index) & last_place_;
  }

  [[gnu::noinline]] void grow() {
    constexpr std::size_t kLeastPlaces = 8;
    std::ranges::rotate(ring_, ring_.begin() + static_cast<std::ptrdiff_t>(first_));
    first_ = 0;
    ring_.resize(std::max(2 * ring_.size(), kLeastPlaces));
    last_place_ = ring_.size() - 1;
  }

  // Has a power of two of places.
  std::vector<CallPointer> ring_;
  std::size_t last_place_ = 0;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
};

}  // namespace nccltap::journal
