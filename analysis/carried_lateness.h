#pragma once

#include <span>

#include "analysis/delay_log.h"
#include "analysis/layout.h"

namespace nccltap::analysis {

// Whether the meetings of these seats, which have one role, overlap compute. Each meeting then
// shows all the lateness so far, and the own clock counts that again each time.
[[nodiscard]] bool carry_lateness(const Layout& layout, const DelayLog& delays,
                                  std::span<const int> seats);

}  // namespace nccltap::analysis
