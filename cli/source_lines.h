#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <vector>

#include "report/frames.h"

namespace nccltap::cli {

// Asks binutils' addr2line. For each address: the inlined calls, innermost first, and last the
// place in the function itself. Gives nothing where that program is absent, fails or is too slow.
[[nodiscard]] std::map<std::uint64_t, std::vector<report::SourceLine>> source_lines_at(
    const std::filesystem::path& file, std::span<const std::uint64_t> addresses,
    std::chrono::steady_clock::time_point deadline);

}  // namespace nccltap::cli
