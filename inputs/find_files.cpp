#include "inputs/find_files.h"

#include <glob.h>

#include <algorithm>
#include <iterator>
#include <system_error>
#include <unordered_set>
#include <utility>

#include "system/parallel.h"

namespace nccltap {
namespace {

namespace fs = std::filesystem;

struct FolderContents {
  // Empty if it cannot be found out.
  std::string true_name;
  Paths files;
  Paths folders;
  std::string problem;
};

FolderContents contents_of(const fs::path& folder) {
  FolderContents contents;
  try {
    contents.true_name = fs::canonical(folder).native();
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      std::error_code broken_link;
      if (entry.is_directory(broken_link)) {
        contents.folders.push_back(entry.path());
      } else if (entry.is_regular_file(broken_link)) {
        contents.files.push_back(entry.path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    contents.problem = folder.string() + ": " + error.code().message();
  }
  std::ranges::sort(contents.files, {}, &fs::path::native);
  return contents;
}

}  // namespace

Paths files_below(const fs::path& folder, std::vector<std::string>& problems) {
  Paths files;
  std::unordered_set<std::string> entered;
  // A job has a folder for each host, so those at one depth are listed side by side.
  for (Paths level{folder}; !level.empty();) {
    std::ranges::sort(level, {}, &fs::path::native);
    std::vector<FolderContents> listed(level.size());
    for_each_index(level.size(),
                   [&](std::size_t index) { listed[index] = contents_of(level[index]); });
    level.clear();
    for (FolderContents& contents : listed) {
      if (!contents.true_name.empty() && !entered.insert(contents.true_name).second) {
        continue;
      }
      std::ranges::move(contents.files, std::back_inserter(files));
      std::ranges::move(contents.folders, std::back_inserter(level));
      if (!contents.problem.empty()) {
        problems.push_back(std::move(contents.problem));
      }
    }
  }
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

}  // namespace nccltap
