#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "journal/block_cursor.h"
#include "journal/format.h"
#include "journal/graph_table.h"
#include "journal/mark_assembler.h"
#include "journal/segments.h"
#include "journal/setup_store.h"
#include "model/process.h"

namespace nccltap::journal {

inline constexpr Field kLargestField = Field{1} << 58;

// Bounds what a damaged journal can make of a time or a length, so that sums cannot overflow.
[[nodiscard]] constexpr Field plausible(Field time) {
  if (time >= 0 && time < kLargestField) {
    return time;
  }
  return time < 0 ? std::max(time, -kLargestField) : kLargestField;
}

[[nodiscard]] constexpr Field calls_in(const Tally& tally) {
  return std::clamp<Field>(tally.calls, 0, kMaxPayload * kMostInGraph);
}

// A block of calls, at which a reading can begin.
struct Checkpoint {
  BlockPosition position;
  std::int64_t calls_before = 0;
};

// What a first pass over a journal learns: everything but the calls. Rows need it, because a
// communicator's size or its abort may be written long after its first row.
class Survey {
 public:
  // Throws InputError.
  explicit Survey(std::span<const Segment> segments);
  Survey(const Survey&) = delete;
  Survey& operator=(const Survey&) = delete;
  ~Survey() = default;

  [[nodiscard]] const Communicator* comm(Field index) const {
    const auto place = static_cast<std::uint64_t>(index) - 1;
    return place < comm_indices_.size() && comm_indices_[place] == index
               ? &process.communicators[place]
               : look_up_comm(index);
  }
  [[nodiscard]] std::string_view name(Field index) const;
  [[nodiscard]] std::int64_t unix_ns(Field time) const { return start_ns_ + plausible(time); }
  [[nodiscard]] bool is_barrier(Field stack) const { return barriers_.contains(stack); }
  [[nodiscard]] bool has_aborts() const { return !aborts_.empty(); }
  // When that communicator's work was first aborted after `since_ns`, or a relative before that.
  [[nodiscard]] std::optional<std::int64_t> abort_after(const Communicator* comm,
                                                        std::int64_t since_ns) const;

  // Destroy waits for the communicator's work, so none of it can be unfinished.
  [[nodiscard]] bool was_destroyed(const Communicator* comm) const {
    return comm != nullptr && is_destroyed_[position_of(comm)];
  }

  [[nodiscard]] bool may_have_lost_end_of(const StoredSetup& setup) const {
    return setup.losses_before != losses_;
  }

  Process process;
  SetupStore setups;
  PathTable paths;
  GraphTable graphs;
  // The library saw the job wait, so a launch that nothing waited for is on the compute stream.
  bool saw_waits = false;
  bool is_sampled = false;
  bool has_marks = false;
  bool has_samples = false;
  std::int64_t calls = 0;
  // Sparse, and in order: exit has no time to read all calls again for the sake of the newest.
  std::vector<Checkpoint> checkpoints;
  bool timer_stalled = false;
  // It did, or the pulse that would say so may be the one that is damaged.
  bool may_have_exited = false;

 private:
  class Collector;

  [[nodiscard]] std::size_t position_of(const Communicator* comm) const {
    return static_cast<std::size_t>(comm - process.communicators.data());
  }
  [[nodiscard]] const Communicator* look_up_comm(Field index) const;
  [[nodiscard]] const Communicator* resource_owner(const Communicator* comm) const;

  std::int64_t start_ns_ = 0;
  std::int64_t losses_ = 0;
  // Of each communicator. They count from 1, unless the journal is damaged or abridged.
  std::vector<Field> comm_indices_;
  // By index, the positions of those that are out of that order.
  std::map<Field, std::size_t> comm_positions_;
  std::map<Field, std::string> names_;
  std::set<Field> barriers_;
  // Communicators that share resources have one abort flag, so these two go by the owner.
  std::set<std::pair<const Communicator*, std::int64_t>> aborts_;
  // Revoke and Shrink lower the flag again, and Abort does not.
  std::map<const Communicator*, std::int64_t> lasting_aborts_;
  std::map<const Communicator*, const Communicator*> resource_owners_;
  std::vector<bool> is_destroyed_;
};

}  // namespace nccltap::journal
