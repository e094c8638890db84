#include "importers/bytes/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

namespace nccltap::importers {
namespace {

std::string scratch_folder() {
  const char* const chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

[[noreturn]] void fail(int error) {
  throw std::system_error(error, std::generic_category(),
                          "its rows must be sorted in a temporary file, which failed in " +
                              scratch_folder() + " (set TMPDIR to another folder)");
}

class RangeStream final : public ByteStream {
 public:
  RangeStream(int descriptor, std::vector<ByteRange> ranges)
      : descriptor_(descriptor), ranges_(std::move(ranges)) {}

  std::size_t read(std::span<char> buffer) override {
    std::size_t filled = 0;
    while (filled < buffer.size() && current_ < ranges_.size()) {
      ByteRange& range = ranges_[current_];
      const std::size_t wanted =
          std::min<std::uint64_t>(buffer.size() - filled, range.end - range.begin);
      const ssize_t got =
          ::pread(descriptor_, buffer.data() + filled, wanted, static_cast<off_t>(range.begin));
      if (got < 0 || (got == 0 && wanted > 0)) {
        fail(got < 0 ? errno : EIO);
      }
      filled += static_cast<std::size_t>(got);
      range.begin += static_cast<std::uint64_t>(got);
      current_ += range.begin == range.end ? 1 : 0;
    }
    return filled;
  }

 private:
  int descriptor_;
  std::vector<ByteRange> ranges_;
  std::size_t current_ = 0;
};

}  // namespace

ScratchFile::~ScratchFile() {
  if (descriptor_ >= 0) {
    ::close(descriptor_);
  }
}

void ScratchFile::create() {
  const std::lock_guard lock(creation_);
  if (descriptor_ >= 0) {
    return;
  }
  std::string name = scratch_folder() + "/nccltap-XXXXXX";
  descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) {
    fail(errno);
  }
  ::unlink(name.c_str());
}

ByteRange ScratchFile::append(std::string_view bytes) {
  create();
  const std::uint64_t begin = size_.fetch_add(bytes.size());
  for (std::size_t written = 0; written < bytes.size();) {
    const ssize_t put = ::pwrite(descriptor_, bytes.data() + written, bytes.size() - written,
                                 static_cast<off_t>(begin + written));
    if (put < 0) {
      fail(errno);
    }
    written += static_cast<std::size_t>(put);
  }
  return {begin, begin + bytes.size()};
}

std::unique_ptr<ByteStream> ScratchFile::read(std::vector<ByteRange> ranges) const {
  return std::make_unique<RangeStream>(descriptor_, std::move(ranges));
}

}  // namespace nccltap::importers
