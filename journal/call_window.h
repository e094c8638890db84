#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include "journal/open_call.h"
#include "model/repeat.h"

namespace nccltap::journal {

using CallPointer = std::unique_ptr<OpenCall>;

struct WaitingCall {
  // Null for as long as it may become a Repeat. Once set, only `brief.id` is valid.
  CallPointer full;
  Repeat brief;
  // As in OpenCall.
  std::uint32_t gaps_before = 0;
  Stage stage = Stage::queued;

  [[nodiscard]] Field id() const { return brief.id; }
  [[nodiscard]] bool is_settled() const {
    return full ? full->settled : stage == Stage::ended_timed;
  }
};

// The calls that wait for their turn as rows, in the order of their ids. A ring, since a deque's
// bookkeeping costs as much as reading a record.
class CallWindow {
 public:
  CallWindow() = default;
  CallWindow(const CallWindow&) = delete;
  CallWindow& operator=(const CallWindow&) = delete;
  ~CallWindow() = default;

  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] WaitingCall& operator[](std::size_t index) {
    return ring_[(static_cast<std::size_t>(first_ - ring_.data()) + index) & last_place_];
  }
  [[nodiscard]] WaitingCall& front() { return *first_; }
  [[nodiscard]] const WaitingCall& front() const { return *first_; }

  // Null if it is not here.
  [[nodiscard]] WaitingCall* find(Field id) {
    if (empty()) {
      return nullptr;
    }
    if (first_->id() == id) [[likely]] {
      return first_;
    }
    // Ids mostly have no holes.
    const std::size_t index = static_cast<std::size_t>(id) - static_cast<std::size_t>(front().id());
    return index < size_ && (*this)[index].id() == id ? &(*this)[index] : search(id);
  }

  // The caller fills it in, and must sort_in_last() unless its id is the highest.
  [[nodiscard]] WaitingCall& push_back() {
    if (size_ == last_place_) [[unlikely]] {
      grow();
    }
    ++size_;
    return *std::exchange(free_, after(free_));
  }

  [[gnu::noinline]] void sort_in_last() {
    for (std::size_t index = size_ - 1; index > 0 && (*this)[index - 1].id() > (*this)[index].id();
         --index) {
      std::swap((*this)[index], (*this)[index - 1]);
    }
  }

  // Its `full` must have been taken.
  void pop_front() {
    first_ = after(first_);
    --size_;
  }

 private:
  [[nodiscard]] WaitingCall* after(WaitingCall* place) {
    return place == &ring_.back() ? ring_.data() : place + 1;
  }

  [[nodiscard, gnu::noinline]] WaitingCall* search(Field id) {
    const auto id_at = [this](std::size_t at) { return (*this)[at].id(); };
    const auto indices = std::views::iota(std::size_t{0}, size_);
    const auto found = std::ranges::lower_bound(indices, id, {}, id_at);
    return found != indices.end() && id_at(*found) == id ? &(*this)[*found] : nullptr;
  }

  [[gnu::noinline]] void grow() {
    constexpr std::size_t kLeastPlaces = 4;
    std::rotate(ring_.data(), first_, ring_.data() + ring_.size());
    ring_.resize(std::max(2 * ring_.size(), kLeastPlaces));
    first_ = ring_.data();
    free_ = first_ + size_;
    last_place_ = ring_.size() - 1;
  }

  // Has a power of two of places.
  std::vector<WaitingCall> ring_;
  std::size_t last_place_ = 0;
  WaitingCall* first_ = nullptr;
  WaitingCall* free_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace nccltap::journal
