#include "model/comm_aliases.h"

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include "model/hash.h"

namespace nccltap {
namespace {

// Ends a cycle, which only a damaged file can hold.
constexpr int kMaxDepth = 4096;

std::vector<CommId> parse_ids(std::string_view text) {
  std::vector<CommId> ids;
  while (!text.empty()) {
    const std::size_t length = std::min(text.find(' '), text.size());
    const std::optional<CommId> id = parse_comm(text.substr(0, length));
    if (!id) {
      return {};
    }
    ids.push_back(*id);
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return ids;
}

}  // namespace

void CommAliases::learn_from(const Process& process) {
  for (const Fact& known : process.facts) {
    if (known.name != fact::kCommAlias && known.name != fact::kCommParent) {
      continue;
    }
    const std::vector<CommId> ids = parse_ids(known.value);
    if (ids.size() == 2) {
      aliases_[ids[0]] = ids[1];
    } else if (ids.size() == 3) {
      derivations_[ids[0]] = {.parent = ids[1], .salt = ids[2]};
    }
  }
}

CommId CommAliases::canonical(CommId id) const {
  return resolve(id, 0);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the family tree, and bounded.
CommId CommAliases::resolve(CommId id, int depth) const {
  if (depth == kMaxDepth) {
    return id;
  }
  if (const auto alias = aliases_.find(id); alias != aliases_.end()) {
    return resolve(alias->second, depth + 1);
  }
  if (const auto derived = derivations_.find(id); derived != derivations_.end()) {
    return hash_combine(resolve(derived->second.parent, depth + 1), derived->second.salt);
  }
  return id;
}

Fact alias_fact(CommId of_new_ranks, CommId of_old_ranks) {
  return {.name = std::string(fact::kCommAlias),
          .value = name_of_comm(of_new_ranks) + ' ' + name_of_comm(of_old_ranks)};
}

Fact parent_fact(CommId parent, std::uint64_t salt) {
  return {.name = std::string(fact::kCommParent),
          .value = name_of_comm(hash_combine(parent, salt)) + ' ' + name_of_comm(parent) + ' ' +
                   name_of_comm(salt)};
}

}  // namespace nccltap
