#pragma once

#include <vector>

#include "analysis/standstill.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// A rank that others wait for, and that waits for nobody.
struct Origin {
  Attendee attendee;
  // The longest blockage that it is absent from.
  const Blockage* blockage = nullptr;
};

// Ranks that wait for each other.
struct Deadlock {
  // All of them, and a shortest cycle: cycle[i] waits in waits[i] for the next.
  std::vector<int> ranks;
  std::vector<int> cycle;
  std::vector<const Blockage*> waits;
};

// Where the waits of all stalled operations lead.
struct HangOrigins {
  std::vector<Origin> origins;
  std::vector<Deadlock> deadlocks;
  // Those that no rank with a file is known to be absent from, the longest first.
  std::vector<const Blockage*> dead_ends;
  // The ranks that wait in a stalled operation.
  std::vector<int> stuck;
};

[[nodiscard]] HangOrigins find_hang_origins(const Study& study, const Standstill& standstill);

}  // namespace nccltap::analysis
