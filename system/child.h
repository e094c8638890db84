#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

#include "system/words.h"

namespace nccltap {

// Changes to the inherited environment. No value removes the variable.
using EnvironmentChanges = std::map<std::string, std::optional<std::string>>;

// A program could not be started.
class StartError : public std::runtime_error {
 public:
  StartError(const std::string& message, bool was_found)
      : std::runtime_error(message), was_found_(was_found) {}

  [[nodiscard]] bool was_found() const { return was_found_; }

 private:
  bool was_found_;
};

// Starts a command from the PATH, on our standard streams. `prepare` runs in the child first. No
// other thread may be running. Throws StartError.
[[nodiscard]] pid_t start_child(Words command, const EnvironmentChanges& changes,
                                const std::function<void()>& prepare);

// "ended with status 2" and the like, for what waitpid gave. Empty for status 0.
[[nodiscard]] std::string failure_of(int status);

// While it lives, these signals and SIGCHLD wait to be taken.
class HeldSignals {
 public:
  explicit HeldSignals(std::span<const int> signals);
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { restore(); }

  // For a child, which is to inherit what we did.
  void restore() const;
  // Negative if none came in that time.
  [[nodiscard]] int take(std::chrono::nanoseconds patience) const;

 private:
  sigset_t held_{};
  sigset_t inherited_mask_{};
  sighandler_t inherited_child_handler_;
};

[[nodiscard]] bool is_ignored(int signal);

}  // namespace nccltap
