#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

// A journal's files: STEM.tap, then STEM.1.tap, STEM.2.tap and so on.
namespace nccltap::journal {

struct Segment {
  std::filesystem::path path;
  std::uint64_t number = 0;
  std::uint64_t size = 0;
  // Its content, if it is held in memory. The path then only names it.
  std::string_view bytes;
};

// The newest segment has this permission while its process is paused, and others may change it.
// The writer looks at its file before each write anyway, so this needs no polling.
inline constexpr std::filesystem::perms kPauseFlag = std::filesystem::perms::sticky_bit;

// `stem` includes the folder.
[[nodiscard]] std::filesystem::path segment_path(const std::filesystem::path& stem,
                                                 std::uint64_t number);

// 2 for STEM.2.tap, and 0 for STEM.tap.
[[nodiscard]] std::uint64_t number_of_segment(const std::filesystem::path& segment);

// Those that belong with this one, in order, as large as they are now.
[[nodiscard]] std::vector<Segment> find_segments(const std::filesystem::path& segment);
// The same for each of these. Neighbours in one folder share a listing of it.
[[nodiscard]] std::vector<std::vector<Segment>> find_segments_of_each(
    std::span<const std::filesystem::path> segments);

struct PartRead {
  std::size_t length = 0;
  // An errno, if that is less than was asked for.
  int error = 0;
};

// From its file, which is closed again.
[[nodiscard]] PartRead read_part(const Segment& segment, std::uint64_t offset,
                                 std::span<char> into);

}  // namespace nccltap::journal
