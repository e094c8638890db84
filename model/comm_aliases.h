#pragma once

#include <cstdint>
#include <map>

#include "model/process.h"
#include "model/vocabulary.h"

namespace nccltap {

// Joins the two ids of a grown communicator. Its old ranks know only the parent and its new ranks
// only a unique id; the rank that made that id records the link. Communicators split from it
// inherit the difference, so they record how their ids were derived.
class CommAliases {
 public:
  void learn_from(const Process& process);

  // The id by which the old ranks know it. Any other id is returned as it is.
  [[nodiscard]] CommId canonical(CommId id) const;

 private:
  struct Derivation {
    CommId parent = 0;
    std::uint64_t salt = 0;
  };

  [[nodiscard]] CommId resolve(CommId id, int depth) const;

  std::map<CommId, CommId> aliases_;
  std::map<CommId, Derivation> derivations_;
};

[[nodiscard]] Fact alias_fact(CommId of_new_ranks, CommId of_old_ranks);
// For the communicator whose id is hash_combine(parent, salt).
[[nodiscard]] Fact parent_fact(CommId parent, std::uint64_t salt);

}  // namespace nccltap
