#include "collectors/log.h"

#include <poll.h>
#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>

namespace nccltap::log {
namespace {

std::atomic<LogLevel> level_in_force{LogLevel::warn};
std::atomic<bool> had_fault{false};

iovec piece(std::string_view text) {
  return {.iov_base = const_cast<char*>(text.data()), .iov_len = text.size()};
}

void write_without_signals(std::string_view message) {
  sigset_t caused_by_writes;
  sigemptyset(&caused_by_writes);
  sigaddset(&caused_by_writes, SIGPIPE);
  sigaddset(&caused_by_writes, SIGXFSZ);
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &caused_by_writes, &before);

  const std::array line{piece("nccltap: "), piece(message), piece("\n")};
  if (::writev(STDERR_FILENO, line.data(), line.size()) < 0 && (errno == EPIPE || errno == EFBIG)) {
    const timespec at_once{};
    sigtimedwait(&caused_by_writes, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void print(LogLevel level, std::string_view message) {
  if (level > level_in_force.load(std::memory_order_relaxed)) {
    return;
  }
  const int jobs_errno = errno;
  pollfd error_stream{.fd = STDERR_FILENO, .events = POLLOUT, .revents = 0};
  if (::poll(&error_stream, 1, 0) == 1 && (error_stream.revents & POLLOUT) != 0) {
    write_without_signals(message);
  }
  errno = jobs_errno;
}

}  // namespace

void set_level(LogLevel level) {
  level_in_force.store(level, std::memory_order_relaxed);
}

void warn(std::string_view message) noexcept {
  print(LogLevel::warn, message);
}

void fault(std::string_view message) noexcept {
  print(had_fault.exchange(true) ? LogLevel::info : LogLevel::warn, message);
}

void info(std::string_view message) noexcept {
  print(LogLevel::info, message);
}

void debug(std::string_view message) noexcept {
  print(LogLevel::debug, message);
}

}  // namespace nccltap::log
