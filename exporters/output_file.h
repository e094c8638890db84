#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <vector>

#include "model/descriptor.h"

namespace nccltap {

// A buffered file that appears under its name, whole, at commit(), or not at all.
// Throws std::system_error, naming the file.
class OutputFile {
 public:
  // `-` is standard output. That, a link, a pipe or a device is written directly.
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // Most texts are short literals, which are copied without a call only where this is inlined.
  [[gnu::always_inline]] void write(std::string_view text) {
    if (text.size() > room()) {
      write_through(text);
    } else if (!text.empty()) {
      std::memcpy(next_, text.data(), text.size());
      next_ += text.size();
    }
  }

  void write(char letter) {
    make_room(1);
    *next_++ = letter;
  }

  // Takes std::to_chars' arguments, and like it ignores the locale.
  template <typename Number, typename... Format>
  void write_number(Number value, Format... format) {
    make_room(kLongestNumber);
    next_ = std::to_chars(next_, next_ + kLongestNumber, value, format...).ptr;
  }

  void commit();

  [[nodiscard]] std::int64_t size() const { return flushed_ + (next_ - buffer_.data()); }

  // What a process that was killed while it wrote `path` may have left behind.
  [[nodiscard]] static std::filesystem::path draft_of(const std::filesystem::path& path,
                                                      std::int64_t pid);

 private:
  static constexpr std::size_t kLongestNumber = 32;

  [[nodiscard]] std::size_t room() const { return static_cast<std::size_t>(end_ - next_); }

  void make_room(std::size_t length) {
    if (length > room()) {
      write_through({});
    }
  }

  void open_draft();
  void write_through(std::string_view text);

  std::filesystem::path path_;
  // Where it is until commit(). Empty if it is written directly.
  std::filesystem::path draft_;
  bool draft_has_name_ = false;
  Descriptor file_;
  std::vector<char> buffer_;
  char* next_;
  char* end_;
  std::int64_t flushed_ = 0;
};

}  // namespace nccltap
