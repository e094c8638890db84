#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "model/process.h"

// What Flight Recorder dumps show that rows have no column for.
namespace nccltap {

// The values of fact::kAssumedEnd. A dump does not say when it was taken, so the heartbeat of one
// with unfinished calls is the first time-out, or else the last time in the job's dumps.
inline constexpr std::string_view kEndsAtTimeout = "timeout";
inline constexpr std::string_view kEndsAtLastEntry = "last_entry";

// One rank's part in an all-to-all in which ranks send other amounts than their peers expect.
struct UnmatchedSplits {
  CommId comm = 0;
  std::int64_t seq = 0;
  // Elements, to and from all ranks.
  std::int64_t sent = 0;
  std::int64_t expected = 0;
};

[[nodiscard]] Fact fact_of(const UnmatchedSplits& splits);
[[nodiscard]] std::optional<UnmatchedSplits> unmatched_splits_in(const Fact& known);

}  // namespace nccltap
