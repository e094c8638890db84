#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "journal/reader.h"

// The export that nobody asked for by name: a process's at exit, and `run`'s after a kill.
namespace nccltap {

// For all of a host's processes together.
inline constexpr std::chrono::seconds kHostExportTime{10};
inline constexpr std::int64_t kHostExportBytes = 1'000'000'000;

// One process's part of that.
struct ExportShare {
  std::int64_t bytes = 0;
  std::chrono::steady_clock::time_point deadline;
};

struct ExportFormats {
  bool csv = true;
  bool trace = true;
};

// Writes STEM.csv and then STEM.trace.json. Where all calls do not fit in the share, the newest go
// to STEM.tail.* instead, or no file is made: it then returns false, and `reader` may be left with
// only its newest calls.
bool export_within(const ExportShare& share, journal::Reader& reader,
                   const std::filesystem::path& stem, ExportFormats formats);

// How many processes, this one included, wrote journals in its folder while it lived. Ranks that
// ran together all count each other, so they can divide the host's bytes without talking.
[[nodiscard]] std::int64_t count_contemporaries(const std::filesystem::path& stem,
                                                const Process& process);

// Names the bound. It ends where export_command() is to follow.
[[nodiscard]] std::string reason_for_cut_export();
// For a shell: makes whole files in `folder`, from those journals or folders of them.
[[nodiscard]] std::string export_command(const std::filesystem::path& folder,
                                         std::span<const std::filesystem::path> inputs);

}  // namespace nccltap
