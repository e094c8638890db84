#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>

#include "collectors/calls/comm_table.h"
#include "collectors/calls/nccl_abi.h"
#include "collectors/host_clock.h"
#include "collectors/writer/fact_queue.h"

namespace nccltap {

// Gives a communicator an id that is the same on all of its ranks, from what each of them knows.
class CommIds {
 public:
  // The count that made an id unique.
  using Ordinal = std::uint64_t*;

  CommIds(const HostClock& clock, FactQueue& fact_queue) : clock_(clock), fact_queue_(fact_queue) {}

  Ordinal name_by_unique_id(CommState& comm, const nccl::UniqueId& id, int rank);
  // `child` is null for a rank that joins no part, which must count the split all the same.
  Ordinal name_split(CommState* child, CommState& parent, int color);
  Ordinal name_shrunk(CommState& child, CommState& parent, std::span<const int> excluded);
  Ordinal name_grown(CommState& child, CommState& parent);
  // For a call that NCCL refused.
  void give_back(Ordinal ordinal);

  // After ncclCommGetUniqueId, the one call that sees both ids of a communicator about to grow.
  void link_growth(CommState& parent, const nccl::UniqueId& id);

  // For one that no other process shares, or can know by the same id.
  [[nodiscard]] CommId local_id(std::uint64_t number) const;

 private:
  Ordinal name_child(CommState* child, CommState& parent, std::uint64_t kind,
                     std::uint64_t variant);

  const HostClock& clock_;
  FactQueue& fact_queue_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> uses_of_id_;
};

}  // namespace nccltap
