#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "analysis/entry.h"
#include "analysis/layout.h"

namespace nccltap::analysis {

// Lists of members that are free again. Each thread has its own, so the next is still in its cache.
class SpareMembers {
 public:
  explicit SpareMembers(std::size_t most_entries = std::numeric_limits<std::size_t>::max())
      : most_entries_(most_entries) {}

  // With room for that many. What it holds is left from earlier operations.
  [[nodiscard]] std::vector<Entry> take(std::size_t count);
  void give_back(std::vector<Entry> members);
  [[nodiscard]] bool empty() const { return entries_ == 0; }

 private:
  struct Shelf {
    std::size_t count = 0;
    std::vector<std::vector<Entry>> lists;
  };

  [[nodiscard]] Shelf& shelf_for(std::size_t count);

  // A job has few sizes of communicator. The smallest come first.
  std::vector<Shelf> shelves_;
  std::size_t entries_ = 0;
  std::size_t most_entries_;
};

// Puts together the entries of each operation. No clock is needed for that.
class Matcher {
  struct Pending;

 public:
  // A hash table of its own: unordered_map's divisions and nodes cost more than the matching.
  struct Table {
    std::vector<Pending> pending;
    // By place, for the members beyond the first word's.
    std::vector<std::vector<std::uint64_t>> more_seated;
    // A power of two of them, and no fewer than there are places.
    std::vector<int> buckets;
    int first_free = kNobody;
  };
  using Consumer = std::function<void(const Match&)>;

  Matcher(const Layout& layout, Consumer consumer)
      : layout_(layout), consumer_(std::move(consumer)) {}

  // Gives the consumer each operation whose last member is among these.
  void add(std::span<const Entry* const> entries, int round, SpareMembers& spare);
  // For operations whose members are read far apart. The few sources that are read last complete
  // them all, so they wait for deliver_distant(), which any thread may call.
  void add_distant(std::span<const Entry* const> entries, int round);
  void deliver_distant();
  // It is also due to free the lists that the last round set aside and this one did not use.
  [[nodiscard]] bool distant_are_due() const {
    return !distant_.empty() || !spare_for_distant_.empty();
  }
  // Gives it, as they are, the operations that were begun before that round.
  void give_up_before(int round);
  // The same for all. It takes no more entries, and frees its memory.
  void finish();

  // Does nothing while an operation is incomplete. `other` must hold none.
  void swap_table_if_idle(Table& other) {
    if (held_ == 0) {
      std::swap(table_, other);
    }
  }

  // The room, in entries, that incomplete operations take up.
  [[nodiscard]] std::size_t held() const { return held_; }

 private:
  static constexpr std::size_t kWordBits = 64;

  struct Key {
    std::int64_t seq = 0;
    int replay = 0;
    // For a transfer the two seats; otherwise the group, and the kind as a negative number.
    int from = 0;
    int to = 0;

    bool operator==(const Key&) const = default;
  };
  struct alignas(64) Pending {
    [[no_unique_address]] Key key;
    int round = 0;
    // A bit for each member that has come. Asking the entries would wait for them to be fetched.
    std::uint64_t first_seated = 0;
    std::uint32_t absent = 0;
    // The next in its bucket, or the next free place.
    int next = kNobody;
    // Empty while this place is free. A new list grows as its members come.
    std::vector<Entry> members;
  };
  static_assert(sizeof(Pending) == 64, "Fetching these is much of the matching's time");

  // An entry's operation, and its place there.
  struct Seating {
    Key key;
    std::size_t member = 0;
  };

  [[nodiscard]] Seating seating_of(const Entry& entry) const;
  [[nodiscard]] std::size_t bucket_of(const Key& key) const;
  [[nodiscard]] std::uint64_t& word_of(int place, std::size_t member);
  void prefetch(std::span<const Entry* const> entries) const;
  // The link to its operation if that is now complete, or else null.
  [[nodiscard]] int* add(const Entry& entry, int round, SpareMembers& spare);
  // The link that leads to the operation, or the end of its bucket.
  [[nodiscard]] int& link_to(const Key& key);
  [[gnu::noinline]] void begin(int& link, const Key& key, int round, SpareMembers& spare);
  [[gnu::noinline]] void grow();
  // Frees the operation's place.
  [[nodiscard]] std::vector<Entry> take_members(int& link);
  void tell(std::span<Entry> members, bool whole) const;
  [[gnu::noinline]] void deliver(int& link, SpareMembers& spare);
  void give_up(int& link);

  const Layout& layout_;
  Consumer consumer_;
  Table table_;
  std::size_t held_ = 0;
  std::vector<std::vector<Entry>> distant_;
  // What the latest deliver_distant() set free.
  SpareMembers spare_for_distant_;
};

}  // namespace nccltap::analysis
