#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

// A journal's files: STEM.tap, then STEM.1.tap, STEM.2.tap and so on.
namespace nccltap::journal {

struct Segment {
  std::filesystem::path path;
  std::uint64_t number = 0;
  std::uint64_t size = 0;
};

// The newest segment has this permission while its process is paused, and others may change it.
// The writer looks at its file before each write anyway, so this needs no polling.
inline constexpr std::filesystem::perms kPauseFlag = std::filesystem::perms::sticky_bit;

// `stem` includes the folder.
[[nodiscard]] std::filesystem::path segment_path(const std::filesystem::path& stem,
                                                 std::uint64_t number);

// Those that belong with this one, in order, as large as they are now.
[[nodiscard]] std::vector<Segment> find_segments(const std::filesystem::path& segment);

}  // namespace nccltap::journal
