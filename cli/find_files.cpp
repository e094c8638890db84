#include "cli/find_files.h"

#include <glob.h>

#include <algorithm>
#include <set>
#include <system_error>

namespace nccltap::cli {

namespace fs = std::filesystem;

Paths files_below(const fs::path& folder, std::vector<std::string>& problems) {
  Paths files;
  Paths waiting{folder};
  std::set<fs::path> entered;
  while (!waiting.empty()) {
    const fs::path current = waiting.back();
    waiting.pop_back();
    try {
      if (!entered.insert(fs::canonical(current)).second) {
        continue;
      }
      for (const fs::directory_entry& entry : fs::directory_iterator(current)) {
        std::error_code broken_link;
        if (entry.is_directory(broken_link)) {
          waiting.push_back(entry.path());
        } else if (entry.is_regular_file(broken_link)) {
          files.push_back(entry.path());
        }
      }
    } catch (const fs::filesystem_error& error) {
      problems.push_back(current.string() + ": " + error.code().message());
    }
  }
  std::ranges::sort(files, {}, &fs::path::native);
  return files;
}

Paths paths_matching(const std::string& pattern) {
  glob_t matches{};
  glob(pattern.c_str(), 0, nullptr, &matches);
  Paths paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);
  return paths;
}

std::string escape_pattern(const std::string& text) {
  std::string pattern;
  for (const char letter : text) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) {
      pattern += '\\';
    }
    pattern += letter;
  }
  return pattern;
}

}  // namespace nccltap::cli
