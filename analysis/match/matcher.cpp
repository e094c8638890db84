#include "analysis/match/matcher.h"

#include <algorithm>
#include <memory_resource>
#include <utility>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {

void Matcher::add(std::span<const Entry* const> entries, int round, const Consumer& consumer) {
  // Most operations begin and end within one round, and so need no memory that outlasts it.
  struct Gathering {
    std::size_t earlier = 0;
    std::pmr::vector<const Entry*> members;
  };
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_map<Key, Gathering, KeyHash> gatherings(entries.size() / 2, &arena);
  std::vector<Entry> members;
  // They lie with their sources, which the processor cannot foresee.
  constexpr std::size_t kAhead = 12;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const Entry* const ahead = entries[std::min(index + kAhead, entries.size() - 1)];
    __builtin_prefetch(ahead);
    __builtin_prefetch(&ahead->replay);
    const Entry* const entry = entries[index];
    const Key key = key_of(*entry);
    const std::size_t size = size_of(key);
    auto found = gatherings.find(key);
    if (found == gatherings.end()) {
      const auto pending = pending_.find(key);
      Gathering begun{.earlier = pending != pending_.end() ? pending->second.members.size() : 0,
                      .members = std::pmr::vector<const Entry*>(&arena)};
      begun.members.reserve(size - begun.earlier);
      found = gatherings.emplace(key, std::move(begun)).first;
    }
    Gathering& gathering = found->second;
    gathering.members.push_back(entry);
    if (gathering.earlier + gathering.members.size() < size) {
      continue;
    }
    members.clear();
    if (gathering.earlier > 0) {
      members = pending_.at(key).members;
    }
    for (const Entry* const member : gathering.members) {
      members.push_back(*member);
    }
    put_in_order(members);
    if (members.size() == size) {
      consumer(Match::of(group_, members, /*whole=*/true));
      if (gathering.earlier > 0) {
        pending_.erase(key);
        held_ -= gathering.earlier;
      }
      gatherings.erase(found);
    }
  }
  for (const auto& [key, gathering] : gatherings) {
    keep(key, gathering.members, round);
  }
}

void Matcher::keep(const Key& key, std::span<const Entry* const> members, int round) {
  std::vector<Entry>& kept =
      pending_.try_emplace(key, Pending{.round = round}).first->second.members;
  held_ -= kept.size();
  for (const Entry* const member : members) {
    kept.push_back(*member);
  }
  put_in_order(kept);
  held_ += kept.size();
}

void Matcher::give_up_before(int round, const Consumer& consumer) {
  std::vector<Key> old;
  for (const auto& [key, pending] : pending_) {
    if (pending.round < round) {
      old.push_back(key);
    }
  }
  std::ranges::sort(old);
  for (const Key& key : old) {
    std::vector<Entry> members = std::move(pending_.extract(key).mapped().members);
    consumer(Match::of(group_, members, /*whole=*/false));
    held_ -= members.size();
  }
}

std::size_t Matcher::KeyHash::operator()(const Key& key) const noexcept {
  std::size_t hash = 0;
  for (const int part : {key.replay, static_cast<int>(key.kind), key.sender, key.receiver}) {
    hash = (hash + static_cast<std::size_t>(part)) * kScatter;
  }
  return hash + static_cast<std::size_t>(key.seq);
}

Matcher::Key Matcher::key_of(const Entry& entry) {
  Key key{.replay = entry.replay, .seq = entry.seq, .kind = entry.kind};
  if (entry.kind == EntryKind::transfer) {
    const bool sends = entry.arguments.op() == Op::send;
    key.sender = sends ? entry.endpoint : entry.peer_endpoint;
    key.receiver = sends ? entry.peer_endpoint : entry.endpoint;
  }
  return key;
}

std::size_t Matcher::size_of(const Key& key) const {
  return key.kind == EntryKind::transfer ? 2 : layout_.groups[group_].endpoints.size();
}

// A damaged file may hold a call twice. The first counts.
void Matcher::put_in_order(std::vector<Entry>& members) const {
  const auto position_of = [this](const Entry& entry) {
    if (entry.kind == EntryKind::transfer) {
      return entry.arguments.op() == Op::send ? 0 : 1;
    }
    return layout_.endpoints[entry.endpoint].member;
  };
  // A transfer often has its receiver first, and stable_sort would allocate for each.
  if (members.size() == 2 && position_of(members[0]) > position_of(members[1])) {
    std::swap(members[0], members[1]);
  }
  if (!std::ranges::is_sorted(members, {}, position_of)) {
    std::ranges::stable_sort(members, {}, position_of);
  }
  members.erase(std::ranges::unique(members, {}, position_of).begin(), members.end());
}

}  // namespace nccltap::analysis
