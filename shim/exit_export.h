#pragma once

#include <cstdint>
#include <filesystem>

#include "collectors/config.h"

namespace nccltap::shim {

// Writes the CSV and then the Chrome trace from the journal with that stem, by `deadline` on the
// monotonic clock. Where all rows do not fit, the newest go to STEM.tail.* instead.
void export_at_exit(const Config& config, const std::filesystem::path& stem, std::int64_t deadline);

}  // namespace nccltap::shim
