#include "journal/segments.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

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

// Not directory_iterator, whose paths cost too much where thousands of journals share a folder.
std::vector<Segment> list_segments(const fs::path& folder, const std::string& stem) {
  std::vector<Segment> found;
  const std::unique_ptr<DIR, FolderCloser> listing(::opendir(folder.c_str()));
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
    const std::string_view file = entry->d_name;
    const std::optional<SegmentName> name =
        file.starts_with(stem) ? parse_name(file) : std::nullopt;
    if (name && name->stem == stem) {
      found.push_back({.path = folder / file, .number = name->number});
    }
  }
  return found;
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

std::uint64_t number_of_segment(const fs::path& segment) {
  const std::optional<SegmentName> name = parse_our_name(segment);
  return name ? name->number : 0;
}

std::vector<Segment> find_segments(const fs::path& segment) {
  const std::optional<SegmentName> own = parse_our_name(segment);
  std::vector<Segment> found;
  if (own) {
    found = list_segments(segment.has_parent_path() ? segment.parent_path() : ".", own->stem);
  }
  if (found.empty()) {
    found.push_back({.path = segment});
  }
  // The first is measured last, so that its size covers the facts of any segment removed meanwhile.
  std::ranges::sort(found, std::greater{}, &Segment::number);
  std::ranges::for_each(found, measure);
  std::ranges::reverse(found);
  return found;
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
