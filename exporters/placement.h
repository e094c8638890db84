#pragma once

#include <cstdint>
#include <optional>

#include "model/vocabulary.h"

namespace nccltap {

// A row's place in its whole run, which its own process cannot know. Ranks are global.
struct Placement {
  int rank = 0;
  std::optional<int> root_rank;
  std::optional<int> peer_rank;
  // The id that all members agree on, even if the communicator grew.
  std::optional<CommId> comm;
  // The communicator's number in the run, from 1. Empty if its other members cannot be told.
  std::optional<int> group;

  // On the aligned clock: from the rank's arrival to the launch's end, or else the call on the
  // host. What is unfinished lasts until the last heartbeat.
  std::optional<std::int64_t> start_ns;
  std::int64_t duration_ns = 0;

  // As in the merged CSV.
  std::optional<std::int64_t> clock_offset_ns;
  std::optional<std::int64_t> wait_ns;
  std::optional<std::int64_t> transfer_ns;
  std::optional<int> last_rank;
  std::optional<std::int64_t> step;
};

}  // namespace nccltap
