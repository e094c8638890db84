#include "analysis/matcher.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "analysis/arithmetic.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kRunOfBuckets = 16;

}  // namespace

std::vector<Entry> SpareMembers::take(std::size_t count) {
  std::vector<std::vector<Entry>>& spare = shelf_for(count).lists;
  if (spare.empty()) {
    // Not filled, or the thread that begins operations would take all the page faults.
    std::vector<Entry> members;
    members.reserve(count);
    return members;
  }
  std::vector<Entry> members = std::move(spare.back());
  spare.pop_back();
  entries_ -= count;
  return members;
}

void SpareMembers::give_back(std::vector<Entry> members) {
  if (entries_ + members.size() > most_entries_) {
    return;
  }
  entries_ += members.size();
  shelf_for(members.size()).lists.push_back(std::move(members));
}

SpareMembers::Shelf& SpareMembers::shelf_for(std::size_t count) {
  const auto shelf =
      std::ranges::find_if(shelves_, [&](const Shelf& each) { return each.count >= count; });
  if (shelf != shelves_.end() && shelf->count == count) [[likely]] {
    return *shelf;
  }
  return *shelves_.insert(shelf, {.count = count});
}

[[gnu::flatten]] void Matcher::add(std::span<const Entry* const> entries, int round,
                                   SpareMembers& spare) {
  for (const Entry* entry : entries) {
    if (int* const complete = add(*entry, round, spare)) {
      deliver(*complete, spare);
    }
  }
}

[[gnu::flatten]] void Matcher::add_distant(std::span<const Entry* const> entries, int round) {
  prefetch(entries);
  for (const Entry* entry : entries) {
    if (int* const complete = add(*entry, round, spare_for_distant_)) {
      distant_.push_back(take_members(*complete));
    }
  }
}

void Matcher::deliver_distant() {
  spare_for_distant_ = SpareMembers();
  for (std::vector<Entry>& members : distant_) {
    for (const Entry& member : members) {
      __builtin_prefetch(&member.seq);
      __builtin_prefetch(&member.seat);
    }
    tell(members, true);
    spare_for_distant_.give_back(std::move(members));
  }
  distant_.clear();
}

// Distant operations have left the cache since their last member came. Fetches them side by side.
void Matcher::prefetch(std::span<const Entry* const> entries) const {
  if (table_.buckets.empty()) {
    return;
  }
  for (const Entry* entry : entries) {
    if (const int first = table_.buckets[bucket_of(seating_of(*entry).key)]; first != kNobody) {
      __builtin_prefetch(&table_.pending[first], 1);
    }
  }
  for (const Entry* entry : entries) {
    const auto [key, member] = seating_of(*entry);
    if (const int first = table_.buckets[bucket_of(key)];
        first != kNobody && table_.pending[first].key == key) {
      // It may be beyond the list's end, but is within its room.
      const auto* const place =
          reinterpret_cast<const char*>(table_.pending[first].members.data() + member);
      __builtin_prefetch(place, 1);
      __builtin_prefetch(place + (sizeof(Entry) / 2), 1);
    }
  }
}

Matcher::Seating Matcher::seating_of(const Entry& entry) const {
  if (entry.kind == EntryKind::transfer) {
    const bool sends = entry.arguments.op() == Op::send;
    return {.key = {.seq = entry.seq,
                    .replay = entry.replay,
                    .from = sends ? entry.seat : entry.peer_seat,
                    .to = sends ? entry.peer_seat : entry.seat},
            .member = sends ? 0U : 1U};
  }
  const Seat& seat = layout_.seats[entry.seat];
  return {.key = {.seq = entry.seq,
                  .replay = entry.replay,
                  .from = seat.group,
                  .to = -1 - static_cast<int>(entry.kind)},
          .member = static_cast<std::size_t>(seat.member)};
}

std::uint64_t& Matcher::word_of(int place, std::size_t member) {
  return member < kWordBits ? table_.pending[place].first_seated
                            : table_.more_seated[place][(member / kWordBits) - 1];
}

int* Matcher::add(const Entry& entry, int round, SpareMembers& spare) {
  const auto [key, member] = seating_of(entry);
  if (table_.first_free == kNobody) {
    grow();
  }
  int& link = link_to(key);
  if (link == kNobody) {
    begin(link, key, round, spare);
  }
  Pending& pending = table_.pending[link];
  std::uint64_t& seated = word_of(link, member);
  const std::uint64_t bit = std::uint64_t{1} << (member % kWordBits);
  if ((seated & bit) != 0) {
    return nullptr;
  }
  seated |= bit;
  if (member < pending.members.size()) [[likely]] {
    pending.members[member] = entry;
  } else {
    pending.members.resize(member);
    pending.members.push_back(entry);
  }
  return --pending.absent == 0 ? &link : nullptr;
}

[[gnu::flatten]] void Matcher::begin(int& link, const Key& key, int round, SpareMembers& spare) {
  const std::size_t count = key.to < 0 ? layout_.groups[key.from].seats.size() : 2;
  link = table_.first_free;
  Pending& begun = table_.pending[link];
  table_.first_free = std::exchange(begun.next, kNobody);
  begun.key = key;
  begun.members = spare.take(count);
  begun.first_seated = 0;
  if (count > kWordBits) {
    table_.more_seated.resize(table_.pending.size());
    table_.more_seated[link].assign((count - 1) / kWordBits, 0);
  }
  begun.absent = static_cast<std::uint32_t>(count);
  begun.round = round;
  held_ += begun.members.capacity();
}

void Matcher::give_up_before(int round) {
  std::vector<Key> old;
  for (const Pending& pending : table_.pending) {
    if (!pending.members.empty() && pending.round < round) {
      old.push_back(pending.key);
    }
  }
  std::ranges::sort(old, {},
                    [](const Key& key) { return std::tie(key.replay, key.seq, key.from, key.to); });
  for (const Key& key : old) {
    give_up(link_to(key));
  }
}

void Matcher::finish() {
  give_up_before(std::numeric_limits<int>::max());
  table_ = Table();
  spare_for_distant_ = SpareMembers();
}

std::size_t Matcher::bucket_of(const Key& key) const {
  const std::uint64_t route = (std::uint64_t{static_cast<std::uint32_t>(key.from)} << 32) |
                              static_cast<std::uint32_t>(key.to);
  // A member's entries come in order, and so fall in neighbouring buckets. Runs of those are
  // scattered, or numbers that are a power of two apart would all share one.
  const std::uint64_t hash =
      ((route + (static_cast<std::uint64_t>(key.replay) << 16)) * kScatter >> 32) +
      static_cast<std::uint64_t>(key.seq);
  return (hash + (hash / kRunOfBuckets * kScatter >> 32)) & (table_.buckets.size() - 1);
}

int& Matcher::link_to(const Key& key) {
  int* link = &table_.buckets[bucket_of(key)];
  while (*link != kNobody && table_.pending[*link].key != key) {
    link = &table_.pending[*link].next;
  }
  return *link;
}

// For when no place is free.
void Matcher::grow() {
  const int used = static_cast<int>(table_.pending.size());
  table_.pending.resize(std::max(2 * table_.pending.size(), kRunOfBuckets));
  table_.buckets.assign(8 * table_.pending.size(), kNobody);
  for (int place = 0; place < used; ++place) {
    table_.pending[place].next = kNobody;
    link_to(table_.pending[place].key) = place;
  }
  for (int place = static_cast<int>(table_.pending.size()) - 1; place >= used; --place) {
    table_.pending[place].next = std::exchange(table_.first_free, place);
  }
}

std::vector<Entry> Matcher::take_members(int& link) {
  const int place = link;
  Pending& pending = table_.pending[place];
  link = std::exchange(pending.next, std::exchange(table_.first_free, place));
  held_ -= pending.members.capacity();
  return std::exchange(pending.members, {});
}

void Matcher::tell(std::span<Entry> members, bool whole) const {
  consumer_(Match::of(layout_.seats[members.front().seat].group, members, whole));
}

[[gnu::flatten]] void Matcher::deliver(int& link, SpareMembers& spare) {
  tell(table_.pending[link].members, true);
  spare.give_back(take_members(link));
}

void Matcher::give_up(int& link) {
  Pending& pending = table_.pending[link];
  std::size_t present = 0;
  for (std::size_t member = 0; member < pending.members.size(); ++member) {
    if (((word_of(link, member) >> (member % kWordBits)) & 1) != 0) {
      pending.members[present++] = pending.members[member];
    }
  }
  std::vector<Entry> members = take_members(link);
  tell(std::span(members).first(present), false);
}

}  // namespace nccltap::analysis
