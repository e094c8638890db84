#include "collectors/calls/comm_ids.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "collectors/program/launcher.h"
#include "model/comm_aliases.h"
#include "model/hash.h"

namespace nccltap {
namespace {

// Kinds of child. Ids depend on these numbers.
constexpr std::uint64_t kSplit = 1;
constexpr std::uint64_t kShrink = 2;
constexpr std::uint64_t kGrow = 3;

CommId hash_of(const nccl::UniqueId& id) {
  return hash_bytes({id.bytes.data(), id.bytes.size()});
}

std::uint64_t salt_of(std::uint64_t kind, std::uint64_t ordinal, std::uint64_t variant) {
  return hash_combine(hash_combine(kind, ordinal), variant);
}

}  // namespace

CommIds::Ordinal CommIds::name_by_unique_id(CommState& comm, const nccl::UniqueId& id, int rank) {
  // With NCCL_COMM_ID, every communicator has the same unique id.
  const CommId hash = hash_of(id);
  const std::lock_guard lock(mutex_);
  std::uint64_t& uses = uses_of_id_[hash_combine(hash, static_cast<std::uint64_t>(rank))];
  comm.id = uses == 0 ? hash : hash_combine(hash, uses);
  ++uses;
  return &uses;
}

CommIds::Ordinal CommIds::name_split(CommState* child, CommState& parent, int color) {
  return name_child(child, parent, kSplit, static_cast<std::uint64_t>(color));
}

// Excluded ranks never call Shrink, so each list of them has its own count.
CommIds::Ordinal CommIds::name_shrunk(CommState& child, CommState& parent,
                                      std::span<const int> excluded) {
  std::vector<int> sorted(excluded.begin(), excluded.end());
  std::ranges::sort(sorted);
  std::uint64_t kind = kShrink;
  for (const int rank : sorted) {
    kind = hash_combine(kind, static_cast<std::uint64_t>(rank));
  }
  return name_child(&child, parent, kind, 0);
}

CommIds::Ordinal CommIds::name_grown(CommState& child, CommState& parent) {
  return name_child(&child, parent, kGrow, 0);
}

CommIds::Ordinal CommIds::name_child(CommState* child, CommState& parent, std::uint64_t kind,
                                     std::uint64_t variant) {
  const std::lock_guard lock(mutex_);
  std::uint64_t& ordinal = parent.children[kind];
  const std::uint64_t salt = salt_of(kind, ordinal++, variant);
  if (child != nullptr) {
    child->id = hash_combine(parent.id, salt);
    child->has_grown = parent.has_grown;
    if (parent.has_grown) {
      fact_queue_.note(parent_fact(parent.id, salt));
    }
  }
  return &ordinal;
}

void CommIds::give_back(Ordinal ordinal) {
  const std::lock_guard lock(mutex_);
  --*ordinal;
}

void CommIds::link_growth(CommState& parent, const nccl::UniqueId& id) {
  const std::lock_guard lock(mutex_);
  const CommId grown = hash_combine(parent.id, salt_of(kGrow, parent.children[kGrow], 0));
  fact_queue_.note(alias_fact(hash_of(id), grown));
}

CommId CommIds::local_id(std::uint64_t number) const {
  const std::uint64_t process = hash_combine(hash_bytes(host_name()), getpid());
  return hash_combine(hash_combine(process, clock_.start_unix_ns()), number);
}

}  // namespace nccltap
