#pragma once

#include <cstdint>
#include <filesystem>

#include "collectors/config.h"

namespace nccltap::shim {

// Writes the CSV and the Chrome trace from the journal with that stem, within this process's share
// of the host's bound, and by `deadline` on the monotonic clock.
void export_at_exit(const Config& config, const std::filesystem::path& stem, std::int64_t deadline);

}  // namespace nccltap::shim
