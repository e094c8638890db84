#pragma once

#include <vector>

#include "analysis/faults/final_state.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// A rank that others wait for, and that waits for nobody.
struct HangOrigin {
  Participant participant;
  // The longest pending operation that it is absent from.
  const PendingOp* pending_op = nullptr;
};

// Ranks that wait for each other.
struct Deadlock {
  // All of them, and a shortest cycle: cycle[i] waits in waits[i] for the next.
  std::vector<int> ranks;
  std::vector<int> cycle;
  std::vector<const PendingOp*> waits;
};

// Where the waits of all stalled operations lead.
struct HangOrigins {
  std::vector<HangOrigin> origins;
  std::vector<Deadlock> deadlocks;
  // Those that no rank with a file is known to be absent from, the longest first.
  std::vector<const PendingOp*> dead_ends;
  // The ranks that wait in a stalled operation.
  std::vector<int> stuck;
};

[[nodiscard]] HangOrigins find_hang_origins(const ScannedJob& job, const FinalState& final_state);

}  // namespace nccltap::analysis
