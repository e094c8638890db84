#include "cli/output_folder.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "journal/reader.h"

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;

std::string default_folder() {
  const char* const job = std::getenv("SLURM_JOB_ID");
  return job != nullptr && *job != '\0' ? std::string("nccltap-out-") + job : "nccltap-out";
}

// The length of the `%h`, `%p` or `%q{VAR}` that the text begins with, or 0.
std::size_t placeholder_length(std::string_view text) {
  if (text.starts_with("%h") || text.starts_with("%p")) {
    return 2;
  }
  const std::size_t end = text.find('}');
  return text.starts_with("%q{") && end != std::string_view::npos ? end + 1 : 0;
}

// Each process fills in the placeholders in its own way, so they become wildcards.
std::string pattern_for(std::string_view setting) {
  std::string pattern;
  while (!setting.empty()) {
    const std::size_t length = placeholder_length(setting);
    if (length == 0) {
      pattern += escape_pattern(std::string(1, setting.front()));
      setting.remove_prefix(1);
      continue;
    }
    // A variable that we inherited too may hold slashes, which no wildcard matches.
    const std::string variable(length > 2 ? setting.substr(3, length - 4) : "");
    const char* const value = std::getenv(variable.c_str());
    const bool is_path = value != nullptr && std::strchr(value, '/') != nullptr;
    pattern += is_path ? escape_pattern(value) : "*";
    setting.remove_prefix(length);
  }
  return pattern;
}

}  // namespace

OutputFolder::OutputFolder(const std::string& setting)
    : setting_(setting.empty() ? default_folder() : setting) {
  if (!pattern_for(setting_).starts_with('/')) {
    setting_ = fs::absolute(setting_);
  }
  for (const fs::path& segment : journal_segments()) {
    old_journals_.insert(journal::first_segment_of(segment));
  }
}

Paths OutputFolder::folders() const {
  return paths_matching(pattern_for(setting_));
}

Paths OutputFolder::new_journals() const {
  Paths segments = journal_segments();
  std::erase_if(segments, [this](const fs::path& segment) {
    return old_journals_.contains(journal::first_segment_of(segment));
  });
  return segments;
}

std::string OutputFolder::obstacle() const {
  fs::path existing = setting_;
  while (access(existing.c_str(), F_OK) != 0 && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  std::error_code ignored;
  if (!fs::is_directory(existing, ignored)) {
    return existing.string() + " is not a folder";
  }
  return access(existing.c_str(), W_OK) == 0 ? "" : existing.string() + ": " + std::strerror(errno);
}

Paths OutputFolder::journal_segments() const {
  return paths_matching(pattern_for(setting_) + "/*/*.tap");
}

}  // namespace nccltap::cli
