#pragma once

#include <stdexcept>
#include <string>

namespace nccltap::cli {

inline constexpr int kDone = 0;
inline constexpr int kFoundSomething = 1;
inline constexpr int kUnusable = 2;

// The command line asks for something that makes no sense. The message says what would.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The job's program could not be started.
class LaunchError : public std::runtime_error {
 public:
  LaunchError(const std::string& message, bool was_found)
      : std::runtime_error(message), was_found_(was_found) {}

  [[nodiscard]] bool was_found() const { return was_found_; }

 private:
  bool was_found_;
};

}  // namespace nccltap::cli
