#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace nccltap::analysis {

// In the order in which they are told. Each says which of a Note's fields it fills, and takes
// what else it needs from the Result.
enum class NoteTopic : std::uint8_t {
  machine_faults,  // count: how many of Result::health joined no finding; amount: the first's index
  missing_ranks,
  dropped,      // ranks
  paused,       // ranks, whose records end in a pause
  damage,       // names: the reader's own message
  more_damage,  // count
  replays_unseen,
  waits_unseen,        // ranks
  waits_partly_seen,   // ranks
  python_unread,       // ranks; names: the interpreter of the first
  replay_ends_unseen,  // count
  timed_by_replay,     // count
  untimed,
  untimed_and_unwatched,
  sampled,       // amount: the share of launches timed
  polled,        // amount: the least lateness that could be seen
  clocks_apart,  // names of hosts
  unfinished,
  unfinished_unwatched,
  no_step_replayed,  // no two steps in a row were recorded and timed on all ranks
  steps_too_large,   // count: the most calls that are replayed, which two steps exceed
  too_few_steps,     // ranks, which could not pass the test of chance; count: steps compared
  adopted_comms,     // count
  incomparable,      // ranks
  settings_differ,   // names
  more_ranges,       // count listed
  more_stragglers,   // ranks
  more_incidents,    // ranks
  pooled_comms,      // count; names: what the tables call them
};

// What could not be concluded, and why. Never a fault of the job.
struct Note {
  NoteTopic topic = NoteTopic::missing_ranks;
  std::vector<int> ranks;
  std::vector<std::string> names;
  std::int64_t count = 0;
  double amount = 0;
};

}  // namespace nccltap::analysis
