#pragma once

#include <vector>

#include "analysis/standstill.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// What each member has done about the operation that `call` is one rank's part of. Empty where
// its members cannot be known.
[[nodiscard]] std::vector<Attendee> attendance_at(const Study& study, const KeptCall& call);

// Whether only the end of the launch was watched, so that it may have started.
[[nodiscard]] bool start_is_unseen(const Study& study, int rank, const KeptCall& call);

}  // namespace nccltap::analysis
