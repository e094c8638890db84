#include "journal/segments.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "journal/reader.h"
#include "model/descriptor.h"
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

void measure(Segment& segment) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(segment.path, error);
  segment.size = error ? 0 : size;
}

struct FolderCloser {
  void operator()(DIR* folder) const { ::closedir(folder); }
};

struct ListedSegment {
  std::string file_name;
  std::uint64_t number = 0;
};

// By stem.
using Listing = std::map<std::string, std::vector<ListedSegment>>;

// Not directory_iterator, whose paths cost too much where thousands of journals share a folder.
Listing list_segments(const fs::path& folder) {
  Listing found;
  const std::unique_ptr<DIR, FolderCloser> listing(
      ::opendir(folder.empty() ? "." : folder.c_str()));
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
    if (std::optional<SegmentName> name = parse_name(entry->d_name)) {
      found[std::move(name->stem)].push_back({entry->d_name, name->number});
    }
  }
  return found;
}

void measure_all(std::vector<Segment>& segments) {
  // The first is measured last, so that its size covers the facts of any segment removed meanwhile.
  std::ranges::sort(segments, std::greater{}, &Segment::number);
  std::ranges::for_each(segments, measure);
  std::ranges::reverse(segments);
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
  return name && name->number != 0 ? segment_path(segment.parent_path() / name->stem, 0) : segment;
}

std::uint64_t number_of_segment(const fs::path& segment) {
  const std::optional<SegmentName> name = parse_our_name(segment);
  return name ? name->number : 0;
}

std::vector<Segment> find_segments(const fs::path& segment) {
  return std::move(find_segments_of_each({&segment, 1}).front());
}

std::vector<std::vector<Segment>> find_segments_of_each(std::span<const fs::path> segments) {
  std::vector<std::vector<Segment>> all;
  std::optional<fs::path> folder;
  Listing listing;
  for (const fs::path& segment : segments) {
    std::vector<Segment>& found = all.emplace_back();
    if (const std::optional<SegmentName> own = parse_our_name(segment)) {
      if (fs::path parent = segment.parent_path(); !folder || parent.native() != folder->native()) {
        listing = list_segments(parent);
        folder = std::move(parent);
      }
      for (const auto& [file_name, number] : listing[own->stem]) {
        found.push_back({.path = *folder / file_name, .number = number});
      }
    }
    if (found.empty()) {
      found.push_back({.path = segment});
    }
    measure_all(found);
  }
  return all;
}

PartRead read_part(const Segment& segment, std::uint64_t offset, std::span<char> into) {
  const Descriptor file(::open(segment.path.c_str(), O_RDONLY | O_CLOEXEC));
  PartRead part{.error = file.get() < 0 ? errno : 0};
  while (part.error == 0 && part.length < into.size()) {
    const ssize_t got = ::pread(file.get(), &into[part.length], into.size() - part.length,
                                static_cast<off_t>(offset + part.length));
    if (got > 0) {
      part.length += static_cast<std::size_t>(got);
    } else if (got == 0 || errno != EINTR) {
      part.error = got == 0 ? ENODATA : errno;
    }
  }
  return part;
}

}  // namespace nccltap::journal
