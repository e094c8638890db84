#include "journal/segments.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "journal/reader.h"
#include "model/numbers.h"

namespace nccltap::journal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".tap";

struct SegmentName {
  std::string stem;
  std::uint64_t number = 0;
};

std::optional<SegmentName> parse_name(std::string_view name) {
  if (!name.ends_with(kSuffix)) {
    return std::nullopt;
  }
  name.remove_suffix(kSuffix.size());
  if (const std::size_t dot = name.rfind('.'); dot != std::string_view::npos) {
    if (const auto number = parse_integer<std::uint64_t>(name.substr(dot + 1))) {
      return SegmentName{std::string(name.substr(0, dot)), *number};
    }
  }
  return SegmentName{std::string(name), 0};
}

// Ours end in the start time. A journal that someone renamed to `run.3.tap` stands alone.
bool is_our_stem(std::string_view stem) {
  return stem.find(".pid") != std::string_view::npos;
}

std::optional<SegmentName> parse_our_name(const fs::path& path) {
  std::optional<SegmentName> name = parse_name(path.filename().native());
  return name && is_our_stem(name->stem) ? name : std::nullopt;
}

Segment measure(const fs::path& path, std::uint64_t number) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  return {.path = path, .number = number, .size = error ? 0 : size};
}

}  // namespace

fs::path segment_path(const fs::path& stem, std::uint64_t number) {
  std::string path = stem.native();
  if (number != 0) {
    path += '.';
    path += std::to_string(number);
  }
  return path.append(kSuffix);
}

fs::path first_segment_of(const fs::path& segment) {
  const std::optional<SegmentName> name = parse_our_name(segment);
  return name ? segment_path(segment.parent_path() / name->stem, 0) : segment;
}

std::vector<Segment> find_segments(const fs::path& segment) {
  const std::optional<SegmentName> own = parse_our_name(segment);
  std::vector<Segment> found;
  if (own) {
    const fs::path folder = segment.has_parent_path() ? segment.parent_path() : ".";
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::optional<SegmentName> name = parse_name(entry->path().filename().native());
      if (name && name->stem == own->stem) {
        found.push_back(measure(entry->path(), name->number));
      }
    }
  }
  if (found.empty()) {
    found.push_back(measure(segment, 0));
  }
  std::ranges::sort(found, {}, &Segment::number);
  return found;
}

}  // namespace nccltap::journal
