#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "analysis/match/entry.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// Whether a time is worth giving, if it may be off by that much.
[[nodiscard]] constexpr bool is_resolved(double time, double error) {
  return error <= time / 2;
}

// The member of an operation that came last.
struct Latecomer {
  int endpoint = 0;
  // As in its Entry.
  std::int64_t first_row = 0;
};

// One member's time in an operation, from its arrival on.
struct Division {
  double wait = 0;
  double transfer = 0;
  // How far the line between them may be off.
  double error = 0;
};

// Divides one operation's time on each member into waiting for the last rank, and transfer.
class Split {
 public:
  // Nothing where a member is missing or untimed, or the times are too inexact to tell. A send or
  // receive that shares its launch may wait for other peers too: see FusedLaunches.
  [[nodiscard]] static std::optional<Split> of(const ScannedJob& job, const Match& match);

  [[nodiscard]] double wait_of(const Entry& member) const {
    if (has_left_early(member)) {
      return early_wait_of(member);
    }
    return std::min(last().arrival, member.end) - member.arrival;
  }
  [[nodiscard]] Division division_of(const Entry& member) const;
  // The member that arrived last, and whether that is beyond the error.
  [[nodiscard]] const Entry& last() const { return members_[last_]; }
  [[nodiscard]] bool last_is_certain() const { return certain_; }
  [[nodiscard]] std::optional<int> certain_last_endpoint() const {
    return certain_ ? std::optional(last().endpoint) : std::nullopt;
  }
  // The last member, if it is certain and its arrival is what ended this one's wait.
  [[nodiscard]] std::optional<Latecomer> awaited_by(const Entry& member) const {
    if (!certain_ || member.endpoint == last().endpoint || has_left_early(member)) {
      return std::nullopt;
    }
    return Latecomer{.endpoint = last().endpoint, .first_row = last().first_row};
  }
  // How far the difference of two members' times may be off.
  [[nodiscard]] double error() const { return error_; }

 private:
  // A root or a sender may finish before the last rank arrives, and then did not wait for it.
  [[nodiscard]] bool has_left_early(const Entry& member) const {
    return last().arrival > member.end && !member.needs_everyone() &&
           member.arguments.op() != Op::recv;
  }
  [[nodiscard]] double early_wait_of(const Entry& member) const;

  std::span<const Entry> members_;
  std::size_t last_ = 0;
  double error_ = 0;
  bool certain_ = false;
};

// A thread that is descheduled after NCCL has launched returns late from the call, which makes it
// seem to arrive after its peers have finished. Moves such arrivals back to their start.
void correct_late_returns(const ScannedJob& job, const Match& match);

}  // namespace nccltap::analysis
