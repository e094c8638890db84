#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "collectors/pool.h"

namespace nccltap {

template <typename Entry>
struct alignas(kCacheLine) Chunk {
  static constexpr std::uint32_t kEntries = 128;
  std::array<Entry, kEntries> entries;
  Chunk* next;
};

// A queue from one thread to one other. All threads' queues draw on one pool, so memory is bounded
// however many threads there are, and one busy thread can use all of it.
//
// An entry can be published in two steps, begun and then done, so that the consumer sees a call
// that never returns.
template <typename Entry>
class ChunkQueue {
 public:
  using ChunkPool = Pool<Chunk<Entry>>;

  explicit ChunkQueue(ChunkPool& pool) : pool_(pool) {}

  // The producer's side.

  // The entry to fill next, or null if the pool is empty. Never waits: one stalled rank stalls its
  // peers, and we would make the straggler that we report.
  [[nodiscard]] Entry* claim() {
    if (next_ == end_ && !add_chunk()) [[unlikely]] {
      return nullptr;
    }
    // The consumer's core had these lines last.
    for (std::size_t offset = 0; offset < sizeof(Entry); offset += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const char*>(next_) + kLookAhead + offset, 1);
    }
    return next_;
  }
  void publish_begun() { steps_.store(own_steps() + 1, std::memory_order_release); }
  void publish_done() {
    ++next_;
    steps_.store((own_steps() | 1) + 1, std::memory_order_release);
  }

  [[nodiscard]] Entry* begun() const { return own_steps() % 2 == 1 ? next_ : nullptr; }

  // The consumer's side.

  // Fixes how far front() will go.
  void look() { steps_seen_ = steps_.load(std::memory_order_acquire); }

  // Null when nothing more had been begun at look().
  [[nodiscard]] const Entry* front() {
    if (2 * consumed_ >= steps_seen_) {
      return nullptr;
    }
    if (position_ == Chunk<Entry>::kEntries) [[unlikely]] {
      move_to_next_chunk();
    }
    return &head_->entries[position_];
  }
  [[nodiscard]] bool front_is_done() const { return (2 * consumed_) + 1 < steps_seen_; }
  void pop() {
    ++position_;
    ++consumed_;
  }

 private:
  static constexpr std::size_t kLookAhead = 8 * kCacheLine;

  [[nodiscard]] std::uint64_t own_steps() const { return steps_.load(std::memory_order_relaxed); }

  [[gnu::noinline]] bool add_chunk() {
    Chunk<Entry>* chunk = pool_.take();
    if (chunk == nullptr) {
      return false;
    }
    (tail_ != nullptr ? tail_->next : first_) = chunk;
    tail_ = chunk;
    for (std::size_t offset = 0; offset < kLookAhead; offset += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const char*>(chunk) + offset, 1);
    }
    next_ = chunk->entries.data();
    end_ = next_ + chunk->entries.size();
    return true;
  }

  void move_to_next_chunk() {
    Chunk<Entry>* finished = head_;
    head_ = finished != nullptr ? finished->next : first_;
    position_ = 0;
    if (finished != nullptr) {
      pool_.give(finished);
    }
  }

  alignas(kCacheLine) Entry* next_ = nullptr;
  Entry* end_ = nullptr;
  // Two for each entry.
  std::atomic<std::uint64_t> steps_{0};
  Chunk<Entry>* tail_ = nullptr;
  Chunk<Entry>* first_ = nullptr;

  alignas(kCacheLine) ChunkPool& pool_;
  Chunk<Entry>* head_ = nullptr;
  std::uint32_t position_ = Chunk<Entry>::kEntries;
  std::uint64_t consumed_ = 0;
  std::uint64_t steps_seen_ = 0;
};

}  // namespace nccltap
