#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace nccltap {

inline constexpr std::size_t kCacheLine = 64;

// The top of a lock-free stack of one pool's items.
class PoolStack {
  template <typename Item>
  friend class Pool;

  // The top's index plus 1, under a count of changes that defeats ABA.
  std::atomic<std::uint64_t> top_{0};
};

// A fixed number of items that any thread can take and give back without a lock. The last given is
// the first taken, so only as much memory is touched as was ever in use at once.
template <typename Item>
class Pool {
 public:
  explicit Pool(std::uint32_t capacity)
      : capacity_(capacity), items_(std::allocator<Item>().allocate(capacity)), below_(capacity) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { std::allocator<Item>().deallocate(items_, capacity_); }

  // Null when all are in use.
  [[nodiscard]] Item* take() {
    if (Item* item = pop(free_)) {
      return item;
    }
    std::uint32_t fresh = touched_.load(std::memory_order_relaxed);
    while (fresh < capacity_) {
      if (touched_.compare_exchange_weak(fresh, fresh + 1, std::memory_order_relaxed)) {
        return std::construct_at(&items_[fresh]);
      }
    }
    return nullptr;
  }

  void give(Item* item) { push(free_, item); }

  // Gives the memory back to the system, and so zeroes all items, those in use too.
  void wipe() {
    const auto page = static_cast<std::uintptr_t>(getpagesize());
    const std::uintptr_t first =
        (reinterpret_cast<std::uintptr_t>(items_) + page - 1) / page * page;
    const std::uintptr_t end = reinterpret_cast<std::uintptr_t>(items_ + capacity_) / page * page;
    madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
  }

  void push(PoolStack& stack, Item* item) {
    const auto index = static_cast<std::uint32_t>(item - items_);
    std::uint64_t top = stack.top_.load(std::memory_order_relaxed);
    do {
      below_[index].store(static_cast<std::uint32_t>(top), std::memory_order_relaxed);
    } while (!stack.top_.compare_exchange_weak(
        top, changed(top, index + 1), std::memory_order_release, std::memory_order_relaxed));
  }

  [[nodiscard]] Item* pop(PoolStack& stack) {
    std::uint64_t top = stack.top_.load(std::memory_order_acquire);
    while (const auto number = static_cast<std::uint32_t>(top)) {
      const std::uint32_t below = below_[number - 1].load(std::memory_order_relaxed);
      if (stack.top_.compare_exchange_weak(top, changed(top, below), std::memory_order_acquire)) {
        return &items_[number - 1];
      }
    }
    return nullptr;
  }

 private:
  static std::uint64_t changed(std::uint64_t top, std::uint32_t number) {
    return (((top >> 32) + 1) << 32) | number;
  }

  std::uint32_t capacity_;
  Item* items_;
  std::vector<std::atomic<std::uint32_t>> below_;
  alignas(kCacheLine) PoolStack free_;
  std::atomic<std::uint32_t> touched_{0};
};

}  // namespace nccltap
