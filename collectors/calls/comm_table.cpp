#include "collectors/calls/comm_table.h"

#include <new>

namespace nccltap {

Sequence* CommState::transfers(Op direction, int peer) {
  const int peers = is_ready() ? size.value_or(0) : 0;
  if (peer < 0 || peer >= peers) {
    return nullptr;
  }
  Sequence* table = transfer_table.load(std::memory_order_acquire);
  if (table == nullptr) [[unlikely]] {
    table = new (std::nothrow) Sequence[2 * static_cast<std::size_t>(peers)];
    if (table == nullptr) {
      return nullptr;
    }
    transfer_table.store(table, std::memory_order_release);
  }
  return &table[(2 * peer) + (direction == Op::send ? 0 : 1)];
}

CommState& CommTable::create(const nccl::Library& library) {
  const std::lock_guard lock(mutex_);
  CommState& state = states_.emplace_back();
  state.index = static_cast<std::uint32_t>(states_.size());
  state.library = &library;
  return state;
}

CommState* CommTable::publish(CommState& state, nccl::Comm handle) {
  const std::lock_guard lock(mutex_);
  CommState* stale = find(handle);
  if (stale == &state) {
    return nullptr;
  }
  if (stale != nullptr) {
    unlink(*stale);
  }
  std::atomic<CommState*>& bucket = buckets_[bucket_of(handle)];
  state.handle.store(handle, std::memory_order_relaxed);
  state.next_in_bucket.store(bucket.load(std::memory_order_relaxed), std::memory_order_relaxed);
  bucket.store(&state, std::memory_order_release);
  return stale;
}

void CommTable::retire(CommState& state) {
  const std::lock_guard lock(mutex_);
  unlink(state);
}

// It keeps its own link, so a search that stands on it goes on.
void CommTable::unlink(CommState& state) {
  std::atomic<CommState*>* link = &buckets_[bucket_of(state.handle)];
  while (*link != nullptr && *link != &state) {
    link = &link->load()->next_in_bucket;
  }
  if (*link == &state) {
    *link = state.next_in_bucket.load();
  }
}

}  // namespace nccltap
