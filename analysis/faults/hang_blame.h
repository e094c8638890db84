#pragma once

#include <vector>

#include "analysis/faults/endings.h"
#include "analysis/faults/final_state.h"
#include "analysis/faults/hang_origins.h"
#include "analysis/run/scanned_job.h"

// Which of the ranks that a hang leads to are at fault. Ranks here are the Layout's.
namespace nccltap::analysis {

// Removes the origins that went only because another had, and those that merely seem dead where a
// live one explains the hang. Returns the latter.
[[nodiscard]] std::vector<int> keep_first_origins(const ScannedJob& job, const Endings& endings,
                                                  const FinalState& final_state,
                                                  std::vector<HangOrigin>& origins);

enum class Departure : std::uint8_t { too_early, in_step, undecided };

// For origins that all ended their programs, while others had a call to make.
[[nodiscard]] Departure judge_departure(const ScannedJob& job, const Endings& endings,
                                        const std::vector<HangOrigin>& origins);

// Empty where the record cannot tell.
[[nodiscard]] std::vector<int> at_fault_in(const ScannedJob& job, const Deadlock& deadlock);

// Whether its ranks are stuck in making different communicators, each without the others.
[[nodiscard]] bool is_between_inits(const Deadlock& deadlock);

}  // namespace nccltap::analysis
