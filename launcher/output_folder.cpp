#include "launcher/output_folder.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "console/errors.h"
#include "journal/reader.h"

namespace nccltap {
namespace {

namespace fs = std::filesystem;

std::string default_folder() {
  const char* const job = std::getenv("SLURM_JOB_ID");
  return job != nullptr && *job != '\0' ? std::string("nccltap-out-") + job : "nccltap-out";
}

// The letter, `%%`, `%h`, `%p` or `%q{VAR}` that the setting begins with.
std::string_view first_token(std::string_view setting) {
  if (setting.front() != '%') {
    return setting.substr(0, 1);
  }
  if (setting.starts_with("%%") || setting.starts_with("%h") || setting.starts_with("%p")) {
    return setting.substr(0, 2);
  }
  const std::size_t close = setting.find('}');
  if (!setting.starts_with("%q{") || close == std::string_view::npos) {
    throw UsageError("in the output folder's name, % must begin %h, %p, %q{VAR} or %%, not " +
                     std::string(setting));
  }
  return setting.substr(0, close + 1);
}

// Each process fills in the placeholders in its own way, so they become wildcards.
std::string pattern_for_token(std::string_view token) {
  if (token.size() == 1 || token == "%%") {
    return escape_pattern(std::string(token.substr(0, 1)));
  }
  if (token.starts_with("%q{")) {
    // A variable that we inherited too may hold slashes, which no wildcard matches.
    const char* const value = std::getenv(std::string(token.substr(3, token.size() - 4)).c_str());
    if (value != nullptr && std::strchr(value, '/') != nullptr) {
      return escape_pattern(value);
    }
  }
  return "*";
}

std::string pattern_for(std::string_view setting) {
  std::string pattern;
  while (!setting.empty()) {
    const std::string_view token = first_token(setting);
    pattern += pattern_for_token(token);
    setting.remove_prefix(token.size());
  }
  return pattern;
}

std::string current_folder_as_setting() {
  std::string setting;
  for (const char letter : fs::current_path().string()) {
    setting.append(letter == '%' ? 2 : 1, letter);
  }
  return setting;
}

}  // namespace

OutputFolder::OutputFolder(const std::string& setting)
    : setting_(setting.empty() ? default_folder() : setting) {
  if (!pattern_for(setting_).starts_with('/')) {
    setting_ = fs::path(current_folder_as_setting()) / setting_;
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

}  // namespace nccltap
