#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "inputs/find_files.h"

namespace nccltap {

// Where a job that is about to start will write.
class OutputFolder {
 public:
  // Takes NCCL_TAP_DIR's value, or nothing for the default, and notes what is there already.
  // Throws UsageError for a `%` that the library would not understand.
  explicit OutputFolder(const std::string& setting);

  // Absolute, since workers may change their directory. `%h` and the like are still in it.
  [[nodiscard]] const std::string& setting() const { return setting_; }
  // Those that exist, of the folders that the setting can expand to.
  [[nodiscard]] Paths folders() const;
  // The segments of the journals that have been begun since.
  [[nodiscard]] Paths new_journals() const;
  // Why the job could not have written there. Empty if it could.
  [[nodiscard]] std::string obstacle() const;

 private:
  [[nodiscard]] Paths journal_segments() const;

  std::string setting_;
  std::set<std::filesystem::path> old_journals_;
};

}  // namespace nccltap
