#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "collectors/calls/nccl_abi.h"
#include "collectors/calls/shared_resources.h"
#include "collectors/pool.h"
#include "model/vocabulary.h"

namespace nccltap {

class GpuContext;

// NCCL makes its users take turns on a communicator, so counting needs no locked instruction.
class Sequence {
 public:
  [[nodiscard]] std::int64_t take() {
    const std::int64_t number = next_.load(std::memory_order_relaxed);
    next_.store(number + 1, std::memory_order_relaxed);
    return number;
  }
  void give_back() {
    next_.store(next_.load(std::memory_order_relaxed) - 1, std::memory_order_relaxed);
  }

 private:
  std::atomic<std::int64_t> next_{0};
};

// What we know of one communicator handle. Never freed: a thread can still be inside a call on it
// when another aborts it.
struct alignas(kCacheLine) CommState {
  enum class Phase : std::uint8_t { starting, being_bound, ready, ended };

  [[nodiscard]] bool is_ready() const {
    return phase.load(std::memory_order_acquire) == Phase::ready;
  }
  // Null for a peer that does not exist, or until it is ready.
  [[nodiscard]] Sequence* transfers(Op direction, int peer);

  std::atomic<nccl::Comm> handle{nullptr};
  std::atomic<CommState*> next_in_bucket{nullptr};
  const nccl::Library* library = nullptr;
  std::atomic<GpuContext*> context{nullptr};
  Sequence collectives;
  std::uint32_t index = 0;
  // A bit for each Op.
  std::atomic<std::uint32_t> ops_used{0};
  std::atomic<Phase> phase{Phase::starting};

  // These belong to the thread that binds it until it is ready.
  std::optional<int> rank;
  std::optional<int> size;
  std::optional<int> device;

  CommId id = 0;
  std::string name;
  // Its ranks may know it by different ids: see CommAliases.
  bool has_grown = false;
  SharedResources sharing;
  std::atomic<bool> is_revoked{false};
  // The latest failure that has a row.
  std::atomic<nccl::Result> reported_error{nccl::kSuccess};
  // Only for sampling: one-sided calls match nothing on other ranks.
  Sequence one_sided;
  std::atomic<Sequence*> transfer_table{nullptr};
  // How many children it has had of each kind.
  std::map<std::uint64_t, std::uint64_t> children;
};

// From handle to state. Finding takes no lock.
class CommTable {
 public:
  [[nodiscard]] CommState* find(nccl::Comm handle) const {
    CommState* state = buckets_[bucket_of(handle)].load(std::memory_order_acquire);
    while (state != nullptr && state->handle.load(std::memory_order_relaxed) != handle) {
      state = state->next_in_bucket.load(std::memory_order_acquire);
    }
    return state;
  }

  [[nodiscard]] CommState& create(const nccl::Library& library);
  // Returns the state that had this address before, if its end went unseen.
  CommState* publish(CommState& state, nccl::Comm handle);
  // Before NCCL frees the handle, and so may give out its address again.
  void retire(CommState& state);

 private:
  static constexpr unsigned kBucketBits = 10;

  static std::size_t bucket_of(nccl::Comm handle) {
    return (reinterpret_cast<std::uintptr_t>(handle) * 0x9e3779b97f4a7c15) >> (64 - kBucketBits);
  }
  void unlink(CommState& state);

  std::array<std::atomic<CommState*>, 1U << kBucketBits> buckets_{};
  std::mutex mutex_;
  std::deque<CommState> states_;
};

}  // namespace nccltap
