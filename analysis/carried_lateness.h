#pragma once

#include <cstdint>
#include <span>

#include "analysis/delay_log.h"
#include "analysis/layout.h"
#include "analysis/windows.h"

namespace nccltap::analysis {

enum class Carrying : std::uint8_t { no, likely, certain };

// Whether the meetings of these seats, which have one role, overlap compute. Each meeting then
// shows all the lateness so far, and the own clock counts that again each time.
[[nodiscard]] Carrying carrying_of(const Layout& layout, const DelayLog& delays,
                                   std::span<const int> seats);

// Whether these windows show clearly that their meetings block. The sign is strongest while a rank
// is slow, and the rest of the run can drown it.
[[nodiscard]] bool show_blocking(std::span<const Stretch> stretches);

}  // namespace nccltap::analysis
