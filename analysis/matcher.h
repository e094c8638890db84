#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory_resource>
#include <unordered_map>
#include <vector>

#include "analysis/entry.h"
#include "analysis/layout.h"

namespace nccltap::analysis {

// Puts together the entries of each operation. No clock is needed for that.
class Matcher {
 public:
  using Consumer = std::function<void(const Match&)>;

  Matcher(const Layout& layout, Consumer consumer)
      : layout_(layout), consumer_(std::move(consumer)) {}

  // Gives the consumer the operation if this was its last member.
  void add(const Entry& entry, std::int64_t round);
  // Gives it, as they are, the operations that were begun before that round.
  void give_up_before(std::int64_t round);

  // The room, in entries, that incomplete operations take up.
  [[nodiscard]] std::size_t held() const { return held_; }

 private:
  struct Key {
    std::int64_t replay = 0;
    std::int64_t seq = 0;
    // For a transfer the two seats; otherwise the group, and the kind as a negative number.
    int from = 0;
    int to = 0;

    auto operator<=>(const Key&) const = default;
  };
  struct KeyHash {
    [[nodiscard]] std::size_t operator()(const Key& key) const noexcept;
  };
  struct Pending {
    std::vector<Entry> members;
    std::size_t present = 0;
    std::int64_t round = 0;
  };

  [[nodiscard]] std::vector<Entry> empty_members(std::size_t count);
  void deliver(Pending& pending);

  const Layout& layout_;
  Consumer consumer_;
  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::unordered_map<Key, Pending, KeyHash> pending_{&nodes_};
  // Used vectors, by their size.
  std::unordered_map<std::size_t, std::vector<std::vector<Entry>>> spare_;
  std::size_t held_ = 0;
};

}  // namespace nccltap::analysis
