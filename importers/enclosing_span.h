#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "model/profile.h"

// Which of a thread's calls or ranges a launch was made in. An item has a ThreadSpan named `span`.
namespace nccltap::importers {

inline constexpr auto kThreadAndStart = [](const auto& item) {
  return std::pair(item.span.thread, item.span.start_ns);
};

template <typename Item>
void sort_by_thread_and_start(std::vector<Item>& items) {
  std::ranges::stable_sort(items, {}, kThreadAndStart);
}

// The innermost one, among items that are so sorted.
template <typename Item>
Item* find_enclosing(std::vector<Item>& items, std::int64_t thread, std::int64_t time_ns) {
  // A call encloses few others that end before its launch, such as the wait in a barrier.
  constexpr int kMostSiblings = 8;
  auto item = std::ranges::upper_bound(items, std::pair(thread, time_ns), {}, kThreadAndStart);
  for (int passed = 0; passed < kMostSiblings && item != items.begin(); ++passed) {
    --item;
    if (item->span.thread == thread && item->span.end_ns >= time_ns) {
      return &*item;
    }
  }
  return nullptr;
}

}  // namespace nccltap::importers
