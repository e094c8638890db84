#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tests/unit/support/journals.h"

namespace nccltap::test {

struct RandomJob {
  std::string journal;
  // Worked out from what was made to happen, not from the records.
  std::map<std::int64_t, SavedRow> rows;
  // Call records, those of simulated groups included.
  std::int64_t calls = 0;
};

enum class Ending : std::uint8_t {
  // Every call finishes. A minute later communicator 1 is aborted, and the process exits.
  clean,
  // Some calls are left queued or running, and communicator 2 is aborted under its own.
  killed,
};

// Each episode is a call, a group or a replay. Their records are mixed in any order that the
// recorder can give them.
[[nodiscard]] RandomJob make_random_job(std::uint64_t seed, int episodes, Ending ending);

}  // namespace nccltap::test
