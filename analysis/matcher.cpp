#include "analysis/matcher.h"

#include <algorithm>
#include <utility>

#include "model/hash.h"

namespace nccltap::analysis {

std::size_t Matcher::KeyHash::operator()(const Key& key) const noexcept {
  const std::uint64_t route = (std::uint64_t{static_cast<std::uint32_t>(key.from)} << 32) |
                              static_cast<std::uint32_t>(key.to);
  // A member's entries come in order, and so fall in neighbouring buckets.
  return hash_combine(route, static_cast<std::uint64_t>(key.replay)) +
         static_cast<std::uint64_t>(key.seq);
}

void Matcher::add(const Entry& entry, std::int64_t round) {
  const Seat& seat = layout_.seats[entry.seat];
  Key key{.replay = entry.replay,
          .seq = entry.seq,
          .from = seat.group,
          .to = -1 - static_cast<int>(entry.kind)};
  std::size_t count = layout_.groups[seat.group].seats.size();
  int member = seat.member;
  if (entry.kind == EntryKind::transfer) {
    const bool sends = entry.arguments.op == Op::send;
    key.from = sends ? entry.seat : entry.peer_seat;
    key.to = sends ? entry.peer_seat : entry.seat;
    count = 2;
    member = sends ? 0 : 1;
  }

  const auto [found, is_new] = pending_.try_emplace(key);
  Pending& pending = found->second;
  if (is_new) {
    pending.members = empty_members(count);
    pending.round = round;
    held_ += count;
  }
  if (pending.members[member].seat != kNobody) {
    return;
  }
  pending.members[member] = entry;
  if (++pending.present == count) {
    deliver(pending);
    pending_.erase(found);
  }
}

void Matcher::give_up_before(std::int64_t round) {
  std::vector<Key> old;
  for (const auto& [key, pending] : pending_) {
    if (pending.round < round) {
      old.push_back(key);
    }
  }
  std::ranges::sort(old);
  for (const Key& key : old) {
    deliver(pending_.at(key));
    pending_.erase(key);
  }
}

std::vector<Entry> Matcher::empty_members(std::size_t count) {
  std::vector<std::vector<Entry>>& spare = spare_[count];
  if (spare.empty()) {
    return std::vector<Entry>(count, Entry{.seat = kNobody});
  }
  std::vector<Entry> members = std::move(spare.back());
  spare.pop_back();
  return members;
}

void Matcher::deliver(Pending& pending) {
  std::vector<Entry>& members = pending.members;
  const bool whole = pending.present == members.size();
  if (!whole) {
    std::ranges::stable_partition(members,
                                  [](const Entry& entry) { return entry.seat != kNobody; });
  }
  consumer_({.group = layout_.seats[members.front().seat].group,
             .members = std::span(members).first(pending.present),
             .whole = whole});
  for (Entry& entry : members) {
    entry.seat = kNobody;
  }
  held_ -= members.size();
  spare_[members.size()].push_back(std::move(members));
}

}  // namespace nccltap::analysis
