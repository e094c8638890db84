#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "inputs/find_files.h"
#include "model/row.h"

namespace nccltap {

// One process of a job.
struct Source {
  // For a journal, STEM.tap, even if the size cap has removed that segment.
  std::filesystem::path file;
  bool is_journal = false;
  std::unique_ptr<RowSource> rows;

  // The name, less its suffix, of the files that the process writes at exit.
  [[nodiscard]] std::string stem() const;
};

struct Sources {
  // Each once, from its most complete file.
  std::vector<Source> processes;
  // Files that look like input but cannot be used, each with its cause.
  std::vector<std::string> unusable;
};

// Opens files by their content. Those that were `found` in a folder may be anything; one that the
// user `named` and that cannot be used throws InputError.
[[nodiscard]] Sources open_sources(const Paths& named, const Paths& found);

}  // namespace nccltap
