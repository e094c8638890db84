#pragma once

#include <cstdint>
#include <span>

#include "analysis/delay/delay_log.h"
#include "analysis/delay/windows.h"
#include "analysis/run/layout.h"

namespace nccltap::analysis {

enum class Carrying : std::uint8_t { no, likely, certain };

// Whether the sync points of these endpoints, which have one role, overlap compute. Each sync point
// then shows all the lateness so far, and the own clock counts that again each time.
[[nodiscard]] Carrying carrying_of(const Layout& layout, const DelayLog& delays,
                                   std::span<const int> endpoints);

// Whether these windows show clearly that their sync points block. The sign is strongest while a
// rank is slow, and the rest of the run can drown it.
[[nodiscard]] bool show_blocking(std::span<const WindowSpan> spans);

}  // namespace nccltap::analysis
