#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace nccltap::importers {

struct ByteRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

// Bytes in order. Failures are InputErrors that name the file.
class ByteStream {
 public:
  ByteStream() = default;
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  virtual ~ByteStream() = default;

  // Fills the buffer, unless the stream ends first.
  [[nodiscard]] virtual std::size_t read(std::span<char> buffer) = 0;
};

// A file as it is on disk. It is open only during a read, so any number can be read side by side.
class FileStream final : public ByteStream {
 public:
  explicit FileStream(std::filesystem::path file, std::uint64_t offset = 0);

  [[nodiscard]] std::size_t read(std::span<char> buffer) override;

 private:
  std::filesystem::path file_;
  std::uint64_t offset_;
};

// A file's content: unpacked if it is gzip or Zstandard, and in UTF-8 if it was UTF-16.
struct Content {
  std::unique_ptr<ByteStream> bytes;
  // Offsets into the content are offsets into the file.
  bool verbatim = true;
  // Reading it takes megabytes of memory, too much to read thousands side by side.
  bool is_costly = false;
};

[[nodiscard]] Content open_content(const std::filesystem::path& file);

// At most `bytes` from where the stream stands.
[[nodiscard]] std::string read_up_to(ByteStream& stream, std::size_t bytes);

// Throws InputError: "FILE: cause", or "FILE:LINE: cause".
[[noreturn]] void refuse(const std::filesystem::path& file, const std::string& cause);
[[noreturn]] void refuse(const std::filesystem::path& file, std::int64_t line,
                         const std::string& cause);

}  // namespace nccltap::importers
