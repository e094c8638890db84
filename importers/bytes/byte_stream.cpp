#include "importers/bytes/byte_stream.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>
#include <system_error>
#include <utility>

#include "importers/bytes/decoders.h"
#include "importers/limits.h"
#include "model/row.h"

namespace nccltap::importers {
namespace {

// Gives back the bytes that were read to tell the encoding.
class PrefixedStream final : public ByteStream {
 public:
  PrefixedStream(std::string prefix, std::unique_ptr<ByteStream> rest)
      : prefix_(std::move(prefix)), rest_(std::move(rest)) {}

  std::size_t read(std::span<char> buffer) override {
    const std::size_t given = prefix_.copy(buffer.data(), buffer.size());
    prefix_.erase(0, given);
    return given + rest_->read(buffer.subspan(given));
  }

 private:
  std::string prefix_;
  std::unique_ptr<ByteStream> rest_;
};

std::string peek(std::unique_ptr<ByteStream>& stream, std::size_t bytes) {
  std::string head = read_up_to(*stream, bytes);
  stream = std::make_unique<PrefixedStream>(head, std::move(stream));
  return head;
}

[[noreturn]] void refuse_unreadable(const std::filesystem::path& file, int error) {
  refuse(file, "cannot be read: " + std::generic_category().message(error));
}

}  // namespace

FileStream::FileStream(std::filesystem::path file, std::uint64_t offset)
    : file_(std::move(file)), offset_(offset) {}

std::size_t FileStream::read(std::span<char> buffer) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = ::open(file_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    refuse_unreadable(file_, errno);
  }
  std::size_t filled = 0;
  int error = 0;
  while (filled < buffer.size() && error == 0) {
    const ssize_t got = ::pread(descriptor, buffer.data() + filled, buffer.size() - filled,
                                static_cast<off_t>(offset_ + filled));
    if (got == 0) {
      break;
    }
    if (got > 0) {
      filled += static_cast<std::size_t>(got);
    } else if (errno != EINTR) {
      error = errno;
    }
  }
  ::close(descriptor);
  if (error == ESPIPE) {
    refuse(file_, "is a pipe, and inputs are read more than once: save it to a file first");
  }
  if (error != 0) {
    refuse_unreadable(file_, error);
  }
  offset_ += filled;
  return filled;
}

Content open_content(const std::filesystem::path& file) {
  constexpr std::size_t kSignatureBytes = 4;
  Content content{std::make_unique<FileStream>(file)};
  std::string head = peek(content.bytes, kSignatureBytes);
  if (head.starts_with("\x1f\x8b")) {
    content = {unpack_gzip(std::move(content.bytes), file), false};
    head = peek(content.bytes, kSignatureBytes);
  } else if (is_zstd(head)) {
    content = {unpack_zstd(std::move(content.bytes), file), false, true};
    head = peek(content.bytes, kSignatureBytes);
  }
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) {
    content.bytes = decode_utf16(std::move(content.bytes), file);
    content.verbatim = false;
  }
  return content;
}

std::string read_up_to(ByteStream& stream, std::size_t bytes) {
  std::string text;
  while (text.size() < bytes) {
    const std::size_t had = text.size();
    const std::size_t wanted = std::min(bytes - had, std::max(had, 64 * limit::kKibibyte));
    text.resize(had + wanted);
    const std::size_t got = stream.read(std::span(text).subspan(had));
    text.resize(had + got);
    if (got < wanted) {
      break;
    }
  }
  return text;
}

void refuse(const std::filesystem::path& file, const std::string& cause) {
  throw InputError(file.string() + ": " + cause);
}

void refuse(const std::filesystem::path& file, std::int64_t line, const std::string& cause) {
  throw InputError(file.string() + ":" + std::to_string(line) + ": " + cause);
}

}  // namespace nccltap::importers
