#pragma once

#include <vector>

#include "analysis/endings.h"
#include "analysis/hang_origins.h"
#include "analysis/standstill.h"
#include "analysis/study.h"

// Which of the ranks that a hang leads to are at fault. Ranks here are the Layout's.
namespace nccltap::analysis {

// Removes the origins that went only because another had, and those that merely seem dead where a
// live one explains the hang. Returns the latter.
[[nodiscard]] std::vector<int> keep_first_origins(const Study& study, const Endings& endings,
                                                  const Standstill& standstill,
                                                  std::vector<Origin>& origins);

enum class Departure : std::uint8_t { too_early, in_step, undecided };

// For origins that all ended their programs, while others had a call to make.
[[nodiscard]] Departure judge_departure(const Study& study, const Endings& endings,
                                        const std::vector<Origin>& origins);

// Empty where the record cannot tell.
[[nodiscard]] std::vector<int> at_fault_in(const Study& study, const Deadlock& deadlock);

// Whether its ranks are stuck in making different communicators, each without the others.
[[nodiscard]] bool is_between_inits(const Deadlock& deadlock);

}  // namespace nccltap::analysis
