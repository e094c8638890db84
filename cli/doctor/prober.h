#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "cli/doctor/check.h"
#include "launcher/preload.h"
#include "system/temporary_folder.h"
#include "system/tool_run.h"

namespace nccltap::doctor {

using Clock = std::chrono::steady_clock;

// Why there is no result: a failure, or something that could not be checked.
struct Obstacle {
  Outcome outcome = Outcome::fail;
  std::string reason;

  [[nodiscard]] Check as_check(const std::string& name) const { return {name, outcome, reason}; }
};

// What a child process said.
struct Answers {
  std::optional<Obstacle> obstacle;
  std::map<std::string, Words> values;
  // The lines that were not answers.
  Words chatter;

  [[nodiscard]] Words all(const std::string& key) const;
  // Empty, or 0, if it was not given.
  [[nodiscard]] std::string text(const std::string& key) const;
  [[nodiscard]] std::int64_t number(const std::string& key) const;
};

// Runs the doctor's child processes, within its time limit, with a temporary folder for their
// files.
class Prober {
 public:
  // Throws std::runtime_error if a part of the installation is missing.
  explicit Prober(Clock::duration time_limit);

  [[nodiscard]] Answers run(const Words& command, const EnvironmentChanges& changes = {});
  // Runs the probe, with these arguments.
  [[nodiscard]] Answers ask(Words arguments, const EnvironmentChanges& changes = {});
  // A name in the temporary folder that has not been used.
  [[nodiscard]] std::filesystem::path fresh_path();

  [[nodiscard]] const std::filesystem::path& library() const { return library_; }
  [[nodiscard]] const std::filesystem::path& stand_in() const { return stand_in_; }
  // LD_PRELOAD with the library in it.
  [[nodiscard]] const std::string& preload() const { return preload_.value(); }

 private:
  std::filesystem::path library_;
  std::filesystem::path probe_;
  std::filesystem::path stand_in_;
  Preload preload_;
  Clock::duration child_limit_;
  Clock::time_point deadline_;
  TemporaryFolder scratch_{"nccltap-doctor"};
  int paths_given_ = 0;
};

}  // namespace nccltap::doctor
