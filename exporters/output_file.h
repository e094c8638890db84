#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <vector>

namespace nccltap {

// A buffered file that appears under its name, whole, at commit(), or not at all.
// Throws std::system_error, naming the file.
class OutputFile {
 public:
  // `-` is standard output. That, a pipe or a device is written directly.
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view text) {
    if (text.size() > buffer_.size() - used_) [[unlikely]] {
      write_through(text);
    } else if (!text.empty()) {
      std::memcpy(&buffer_[used_], text.data(), text.size());
      used_ += text.size();
    }
  }

  void write(char letter) {
    *room_for(1) = letter;
    ++used_;
  }

  // Takes std::to_chars' arguments, and like it ignores the locale.
  template <typename Number, typename... Format>
  void write_number(Number value, Format... format) {
    char* const start = room_for(kLongestNumber);
    const char* const end = std::to_chars(start, start + kLongestNumber, value, format...).ptr;
    used_ += static_cast<std::size_t>(end - start);
  }

  void commit();

 private:
  static constexpr std::size_t kLongestNumber = 32;

  char* room_for(std::size_t length) {
    if (length > buffer_.size() - used_) [[unlikely]] {
      write_through({});
    }
    return &buffer_[used_];
  }

  void open_draft();
  void write_through(std::string_view text);
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  // Where it is until commit(). Empty if it is written directly.
  std::filesystem::path draft_;
  bool draft_has_name_ = false;
  int descriptor_ = -1;
  std::vector<char> buffer_;
  std::size_t used_ = 0;
};

}  // namespace nccltap
