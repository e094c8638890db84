#pragma once

#include "analysis/faults/endings.h"
#include "analysis/faults/final_state.h"
#include "analysis/finding.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

[[nodiscard]] Role role_of(Presence presence);
[[nodiscard]] OpenWait wait_in(const Layout& layout, const PendingOp& pending_op);
// A finding of a hang in that operation, with who entered it and who did not, and no one blamed.
[[nodiscard]] Finding hang_in(const ScannedJob& job, const Endings& endings,
                              const PendingOp& pending_op, Cause cause,
                              decltype(HangEvidence::reason) reason);
[[nodiscard]] LastSeen last_seen(const ScannedJob& job, int rank);
[[nodiscard]] hang::Doubt doubt_about(const ScannedJob& job, const Endings& endings,
                                      const PendingOp& pending_op);

}  // namespace nccltap::analysis
