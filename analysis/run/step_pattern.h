#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/numbers/arithmetic.h"
#include "model/row.h"

namespace nccltap::analysis {

// The order of a group's sends and receives means nothing, and in a ring neighbours reverse it.
[[nodiscard]] inline Op op_of_launch(const Row& first) {
  return first.kind == Kind::p2p && first.launch_ops > 1 ? Op::other : first.op;
}

// What a launch looks like, judged by its first row.
struct Signature {
  // Its communicator, operation and peer, and whether it is a graph's whole replay.
  std::uint32_t shape = 0;
  // Those, a collective's size, and in a graph whose calls are timed, which of them it is.
  std::uint32_t exact = 0;

  [[nodiscard]] static Signature of(int endpoint, const Row& row) {
    // Odd, and unrelated to kScatter.
    constexpr std::uint64_t kScatterAgain = 0xbf58476d1ce4e5b9;
    const auto peer = static_cast<std::uint32_t>(row.peer.value_or(-1));
    const std::uint64_t call =
        (static_cast<std::uint64_t>(endpoint) << 40) ^ (std::uint64_t{peer} << 8) ^
        (std::uint64_t{row.is_in_replay()} << 63) ^ static_cast<std::uint64_t>(op_of_launch(row));
    const bool sized = row.kind == Kind::coll && row.op != Op::all_to_all;
    const auto captured =
        static_cast<std::uint64_t>(row.replay && !row.is_in_replay() ? row.seq.value_or(0) : 0);
    const std::uint64_t size =
        (sized ? static_cast<std::uint64_t>(row.bytes.value_or(0)) : 0) + (captured << 40);
    return {
        .shape = static_cast<std::uint32_t>((call * kScatter) >> 32),
        .exact = static_cast<std::uint32_t>(((call * kScatter) + (size * kScatterAgain)) >> 32)};
  }
};

// How one rank's launches repeat.
struct StepPattern {
  // The launches, counted from 0, that begin the steps whose calls are not yet cut like the rest.
  std::vector<std::int64_t> early_starts;
  // The launch that begins the step after those.
  std::int64_t first = 0;
  // The first steps, which are unlike the rest or have set-up calls between them.
  int unsettled_steps = 0;
  // No launch from this one on ever ended.
  std::int64_t end = 0;
  std::int64_t launches = 0;
  std::int64_t calls = 0;
  // The signatures that begin and end each step. Jobs whose sizes vary repeat only in shape.
  std::uint32_t marker = 0;
  std::uint32_t closer = 0;
  bool by_shape = false;
  // Some launch of a step does.
  bool trains = false;
  bool sends_or_receives = false;
  // A place in the step on which ranks with the same calls agree, wherever their records begin.
  std::int64_t landmark = 0;

  [[nodiscard]] std::uint32_t key_of(Signature signature) const {
    return by_shape ? signature.shape : signature.exact;
  }
};

// How closely launches are compared. Each level includes those before.
enum class Detail : std::uint8_t { operation, direction, size };

// Finds the pattern in a rank's first launches, and remembers its last ones.
class PatternFinder {
 public:
  struct LaunchShape {
    Signature signature;
    // When it began on the GPU, or else was called.
    std::int64_t time_ns = 0;
    // Negative if unknown.
    std::int64_t bytes = 0;
    int endpoint = 0;
    int calls = 1;
    Op op = Op::other;
    bool p2p = false;
    bool is_to_higher_rank = false;

    [[nodiscard]] static LaunchShape of(int endpoint, const Row& row) {
      return {.signature = Signature::of(endpoint, row),
              .bytes = row.bytes.value_or(-1),
              .endpoint = endpoint,
              .op = op_of_launch(row),
              .p2p = row.kind == Kind::p2p,
              .is_to_higher_rank = row.comm != nullptr && row.peer > row.comm->rank};
    }
    // Unlike the signature, this is the same on all ranks that make the same calls.
    [[nodiscard]] std::uint64_t likeness(Detail detail) const {
      const bool sized = detail == Detail::size && !p2p && op != Op::all_to_all;
      return (static_cast<std::uint64_t>(sized ? bytes : 0) << 9) +
             (static_cast<std::uint64_t>(op) << 1) +
             (detail != Detail::operation && is_to_higher_rank ? 1 : 0);
    }
    // Training sums gradients or passes activations. Loading and saving a model only hand out and
    // collect it, and a barrier or a metric sums a number or two.
    [[nodiscard]] bool trains() const {
      constexpr std::int64_t kFewNumbers = 16;
      return reduces() ? bytes < 0 || bytes > kFewNumbers
                       : p2p || op == Op::all_to_all || kind_of(op) != Kind::coll;
    }
    [[nodiscard]] bool reduces() const {
      return op == Op::all_reduce || op == Op::reduce_scatter || op == Op::reduce;
    }
    [[nodiscard]] double reduced_bytes() const {
      return reduces() && trains() && bytes > 0 ? static_cast<double>(bytes) : 0;
    }
  };

  PatternFinder() { launches_.reserve(kWindow / 32); }

  void add_launch(const LaunchShape& launch, std::int64_t time_ns) {
    if (launches_.size() == kWindow) {
      make_room();
    }
    latest_ns_ = std::max(latest_ns_, time_ns);
    launches_.emplace_back(launch).time_ns = latest_ns_;
    ++seen_;
  }
  void add_to_last_launch() { ++launches_.back().calls; }
  // The latest launch never ended.
  void mark_unfinished();

  [[nodiscard]] const std::optional<StepPattern>& pattern();
  // Whether the rank left its pattern at or just before its first unfinished launch.
  [[nodiscard]] bool broke_pattern();

 private:
  // The launches searched, and so three times the longest step that can be found.
  static constexpr std::size_t kWindow = 1 << 15;

  void make_room();
  void search();

  std::vector<LaunchShape> launches_;
  std::optional<StepPattern> pattern_;
  std::optional<std::size_t> first_unfinished_;
  std::int64_t latest_ns_ = 0;
  std::int64_t seen_ = 0;
  // The latest series of launches that never ended.
  std::int64_t unfinished_from_ = 0;
  std::int64_t unfinished_until_ = 0;
  bool searched_ = false;
};

// Numbers may start again, as in each epoch. But a launch of the step just before is merely late.
[[nodiscard]] inline bool begins_marked_step(const std::optional<std::int64_t>& current,
                                             std::int64_t step) {
  return !current || step > *current || (step < *current && step + 1 < *current);
}

// Says which step each of a rank's launches is in.
class StepCounter {
 public:
  // Called for the first row of each launch in turn, with the number of gaps before it.
  void advance(const StepPattern& pattern, Signature signature, std::int64_t id, int gaps) {
    id = std::clamp(id, -kImplausible, kImplausible);
    // Calls in a gap take ids too, so after one those tell when the next step is due.
    if (std::exchange(gaps_, gaps) != gaps && step_began_ >= pattern.first) {
      const std::int64_t into_step = (id - first_id_) % pattern.calls;
      due_id_ = id + ((pattern.calls - into_step) % pattern.calls);
    }
    const std::int64_t due_launch =
        step_began_ >= pattern.first ? step_began_ + pattern.launches : pattern.first;
    const bool due = due_id_ ? id >= *due_id_ : launches_ >= due_launch;
    if (due ? pattern.key_of(signature) == pattern.marker
            : launches_ < pattern.first &&
                  std::ranges::count(pattern.early_starts, launches_) > 0) {
      step_ = step_ ? *step_ + 1 : 0;
      step_began_ = launches_;
      first_id_ = id;
      due_id_.reset();
    }
    ++launches_;
  }
  // Nothing before the first step.
  [[nodiscard]] const std::optional<std::int64_t>& step() const { return step_; }
  // Whether the latest launch, which has that signature, was the last of its step and ended.
  [[nodiscard]] bool completes_step(const StepPattern& pattern, Signature signature) const {
    return step_ && launches_ - step_began_ >= pattern.launches && launches_ <= pattern.end &&
           pattern.key_of(signature) == pattern.closer;
  }

 private:
  std::optional<std::int64_t> step_;
  std::int64_t launches_ = 0;
  std::int64_t step_began_ = -1;
  std::int64_t first_id_ = 0;
  std::optional<std::int64_t> due_id_;
  int gaps_ = 0;
};

}  // namespace nccltap::analysis
