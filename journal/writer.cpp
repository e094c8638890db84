#include "journal/writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "journal/block_builder.h"
#include "journal/block_cursor.h"
#include "model/descriptor.h"

namespace nccltap::journal {
namespace {

namespace fs = std::filesystem;

// Few files for a shared file system, yet little lost when one goes.
constexpr std::uint64_t kSegmentsInCap = 8;
constexpr auto kFlag = static_cast<mode_t>(kPauseFlag);

// Removes a file that a failure has left half made. It would otherwise block the next attempt.
class HalfMade {
 public:
  explicit HalfMade(fs::path path) : path_(std::move(path)) {}
  HalfMade(const HalfMade&) = delete;
  HalfMade& operator=(const HalfMade&) = delete;
  ~HalfMade() {
    if (!path_.empty()) {
      ::unlink(path_.c_str());
    }
  }

  void keep() { path_.clear(); }

 private:
  fs::path path_;
};

// Copies all but the preamble, which `to` has. Returns how many bytes that added.
std::uint64_t copy_facts(const Segment& from, const Descriptor& to, const fs::path& name,
                         std::string_view preamble) {
  std::uint64_t size = 0;
  std::string bytes;
  BlockCursor cursor({&from, 1});
  while (const std::optional<Block> block = cursor.next()) {
    if (block->kind != BlockKind::facts) {
      continue;
    }
    bytes.clear();
    append_block(bytes, block->kind, block->payload);
    if (bytes != preamble) {
      write_fully(to.get(), bytes, name);
      size += bytes.size();
    }
  }
  return size;
}

}  // namespace

Writer::Writer(fs::path stem, std::uint64_t cap_bytes, std::string preamble)
    : stem_(std::move(stem)),
      cap_(cap_bytes),
      segment_limit_(cap_bytes / kSegmentsInCap),
      preamble_(std::move(preamble)) {
  start_segment(0);
}

void Writer::append(std::string_view blocks) {
  check_file_is_ours();
  if (segments_.back().size + blocks.size() > segment_limit_) {
    start_segment(segments_.back().number + 1);
    const std::uint64_t room = std::max<std::uint64_t>(segment_limit_, blocks.size());
    const auto can_spare_one = [&] {
      // Where the facts alone break the cap, giving up the latest calls would not mend it.
      const bool is_hopeless = first_is_stripped_ && segments_.front().size + room > cap_;
      return segments_.size() > (is_hopeless ? 3 : 2);
    };
    while (can_spare_one() && total_size() + room > cap_) {
      remove_oldest_calls();
    }
  }
  write_fully(file_.get(), blocks, segments_.back().path);
  segments_.back().size += blocks.size();
}

void Writer::start_segment(std::uint64_t number) {
  const fs::path path = segment_path(stem_, number);
  Descriptor file = open_or_throw(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
  HalfMade half_made(path);
  const std::string opening = file_header() + preamble_;
  write_fully(file.get(), opening, path);
  half_made.keep();
  struct stat status {};
  ::fstat(file.get(), &status);
  device_ = status.st_dev;
  inode_ = status.st_ino;
  file_ = std::move(file);
  segments_.push_back({.path = path, .number = number, .size = opening.size()});
  if (is_flagged_) {
    set_flag(true);
  }
}

void Writer::set_flag(bool flagged) {
  struct stat status {};
  if (::fstat(file_.get(), &status) == 0 && status.st_dev == device_ && status.st_ino == inode_) {
    const mode_t others = status.st_mode & ALLPERMS & ~kFlag;
    ::fchmod(file_.get(), flagged ? others | kFlag : others);
    is_flagged_ = ::fstat(file_.get(), &status) == 0 && (status.st_mode & kFlag) != 0;
  }
}

void Writer::remove_oldest_calls() {
  if (!first_is_stripped_) {
    strip_first_segment();
    return;
  }
  Segment& first = segments_.front();
  const Segment oldest = segments_[1];
  first.size +=
      copy_facts(oldest, open_or_throw(first.path, O_WRONLY | O_APPEND), first.path, preamble_);
  segments_.erase(segments_.begin() + 1);
  fs::remove(oldest.path);
}

void Writer::strip_first_segment() {
  Segment& first = segments_.front();
  const fs::path draft = first.path.native() + ".part";
  const Descriptor file = open_or_throw(draft, O_WRONLY | O_CREAT | O_TRUNC);
  HalfMade half_made(draft);
  const std::string opening = file_header() + preamble_;
  write_fully(file.get(), opening, draft);
  const std::uint64_t size = opening.size() + copy_facts(first, file, draft, preamble_);
  fs::rename(draft, first.path);
  half_made.keep();
  first.size = size;
  first_is_stripped_ = true;
}

// A job that closes all descriptors may since have opened a file of its own under our number.
void Writer::check_file_is_ours() {
  const fs::path& path = segments_.back().path;
  struct stat status {};
  if (::fstat(file_.get(), &status) != 0 || status.st_dev != device_ || status.st_ino != inode_) {
    file_.release();
    file_ = open_or_throw(path, O_WRONLY | O_APPEND);
  } else if (status.st_nlink == 0) {
    throw std::system_error(ENOENT, std::generic_category(), path.string() + " was deleted");
  } else {
    // A write that failed may have left a part.
    segments_.back().size = static_cast<std::uint64_t>(status.st_size);
    is_flagged_ = (status.st_mode & kFlag) != 0;
  }
}

std::uint64_t Writer::total_size() const {
  std::uint64_t total = 0;
  for (const Segment& segment : segments_) {
    total += segment.size;
  }
  return total;
}

}  // namespace nccltap::journal
