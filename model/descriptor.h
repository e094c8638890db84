#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <utility>

// Plain file descriptors, for the journal and the exporters. Streams would follow the job's locale,
// and stay open in its subprocesses.
namespace nccltap {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) {
      ::close(number_);
    }
  }

  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

[[noreturn]] inline void throw_errno(const std::filesystem::path& file) {
  const int error = errno;
  throw std::system_error(error, std::generic_category(), file.string());
}

// Negative, with errno set, on failure.
[[nodiscard]] inline Descriptor open_file(const std::filesystem::path& file, int flags) {
  Descriptor opened(::open(file.c_str(), flags | O_CLOEXEC, 0666));
  // A job that runs with its standard output closed must not print into our file.
  if (opened.get() >= 0 && opened.get() <= STDERR_FILENO) {
    return Descriptor(::fcntl(opened.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  }
  return opened;
}

[[nodiscard]] inline Descriptor open_or_throw(const std::filesystem::path& file, int flags) {
  Descriptor opened = open_file(file, flags);
  if (opened.get() < 0) {
    throw_errno(file);
  }
  return opened;
}

inline void write_fully(int descriptor, std::string_view bytes, const std::filesystem::path& file) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno != EINTR) {
      throw_errno(file);
    }
  }
}

}  // namespace nccltap
