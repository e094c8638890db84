#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/match/entry.h"
#include "analysis/run/layout.h"

namespace nccltap::analysis {

// Puts together the entries of each operation on one communicator. No clock is needed for that.
class Matcher {
 public:
  using Consumer = std::function<void(const Match&)>;

  Matcher(const Layout& layout, int group) : layout_(layout), group_(group) {}

  // Gives the consumer each operation whose last member is among these, and keeps the others.
  void add(std::span<const Entry* const> entries, int round, const Consumer& consumer);
  // Gives it, as they are, the operations that were begun before that round.
  void give_up_before(int round, const Consumer& consumer);

  // The entries of incomplete operations.
  [[nodiscard]] std::size_t held() const { return held_; }

 private:
  struct Key {
    int replay = 0;
    std::int64_t seq = 0;
    EntryKind kind = EntryKind::collective;
    // The endpoints at the ends of a transfer.
    int sender = kNobody;
    int receiver = kNobody;

    auto operator<=>(const Key&) const = default;
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const noexcept;
  };
  struct Pending {
    int round = 0;
    std::vector<Entry> members;
  };

  [[nodiscard]] static Key key_of(const Entry& entry);
  [[nodiscard]] std::size_t size_of(const Key& key) const;
  void keep(const Key& key, std::span<const Entry* const> members, int round);
  void put_in_order(std::vector<Entry>& members) const;

  const Layout& layout_;
  int group_;
  std::unordered_map<Key, Pending, KeyHash> pending_;
  std::size_t held_ = 0;
};

}  // namespace nccltap::analysis
