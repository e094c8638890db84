#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "analysis/arithmetic.h"
#include "model/row.h"

namespace nccltap::analysis {

// What a launch looks like, judged by its first row.
struct Signature {
  // Its communicator, operation and peer.
  std::uint32_t shape = 0;
  // Those, and a collective's size.
  std::uint32_t exact = 0;

  [[nodiscard]] static Signature of(int seat, const Row& row) {
    // Odd, and unrelated to kScatter.
    constexpr std::uint64_t kScatterAgain = 0xbf58476d1ce4e5b9;
    const auto peer = static_cast<std::uint32_t>(row.peer.value_or(-1));
    const std::uint64_t call = (static_cast<std::uint64_t>(seat) << 40) ^
                               (std::uint64_t{peer} << 8) ^ static_cast<std::uint64_t>(row.op);
    const bool sized = row.kind == Kind::coll && row.op != Op::all_to_all;
    const std::uint64_t size = sized ? static_cast<std::uint64_t>(row.bytes.value_or(0)) : 0;
    return {
        .shape = static_cast<std::uint32_t>((call * kScatter) >> 32),
        .exact = static_cast<std::uint32_t>(((call * kScatter) + (size * kScatterAgain)) >> 32)};
  }
};

// How one rank's launches repeat.
struct StepPattern {
  // The launch that begins step 0, counted from 0.
  std::int64_t first = 0;
  std::int64_t launches = 0;
  std::int64_t calls = 0;
  // The signature that begins each step. Jobs whose sizes vary repeat only in shape.
  std::uint32_t marker = 0;
  bool by_shape = false;
  // The launches of one step on each seat.
  std::map<int, int> launches_on;

  [[nodiscard]] std::uint32_t key_of(Signature signature) const {
    return by_shape ? signature.shape : signature.exact;
  }
};

// Finds the pattern in a rank's first launches, and remembers its last ones.
class PatternFinder {
 public:
  struct Launch {
    Signature signature;
    int seat = 0;
    int calls = 1;
    float bytes = 0;
    bool p2p = false;

    [[nodiscard]] static Launch of(int seat, const Row& row) {
      return {.signature = Signature::of(seat, row),
              .seat = seat,
              .bytes = static_cast<float>(row.bytes.value_or(0)),
              .p2p = row.kind == Kind::p2p};
    }
  };

  PatternFinder() { launches_.reserve(kWindow / 32); }

  void add_launch(const Launch& launch) {
    if (launches_.size() == kWindow) [[unlikely]] {
      make_room();
    }
    launches_.push_back(launch);
  }
  void add_to_last_launch() { ++launches_.back().calls; }
  // The latest launch never ended.
  void mark_unfinished();

  // Nothing unless most of the launches belong to at least three equal steps.
  [[nodiscard]] const std::optional<StepPattern>& pattern();
  // Whether the rank left its pattern at or just before its first unfinished launch.
  [[nodiscard]] bool broke_pattern();

 private:
  // The launches searched, and so three times the longest step that can be found.
  static constexpr std::size_t kWindow = 1 << 15;

  void make_room();
  void search();
  [[nodiscard]] std::size_t without_bookkeeping(std::span<const std::uint32_t> step,
                                                std::size_t first) const;

  std::vector<Launch> launches_;
  std::optional<StepPattern> pattern_;
  std::optional<std::size_t> first_unfinished_;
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
  // Called for each launch in turn.
  void advance(const StepPattern& pattern, Signature signature) {
    const bool due = step_ ? step_is_whole(pattern) : launches_ >= pattern.first;
    if (due && pattern.key_of(signature) == pattern.marker) {
      step_ = step_ ? *step_ + 1 : 0;
      step_began_ = launches_;
    }
    ++launches_;
  }
  // Nothing before the first step.
  [[nodiscard]] const std::optional<std::int64_t>& step() const { return step_; }
  // Whether the latest step has had all of its launches.
  [[nodiscard]] bool step_is_whole(const StepPattern& pattern) const {
    return step_ && launches_ - step_began_ >= pattern.launches;
  }

 private:
  std::optional<std::int64_t> step_;
  std::int64_t launches_ = 0;
  std::int64_t step_began_ = 0;
};

}  // namespace nccltap::analysis
