#pragma once

#include <string>
#include <vector>

#include "analysis/profiles/correlation.h"
#include "cli/arguments.h"

namespace nccltap::cli {

struct Profiles {
  // Each once, even if it is in a report and in that report's export.
  std::vector<analysis::CorrelatedProfile> processes;
  // The files among them that can also be read as rows.
  Words kineto_files;
  // Profiles found in a folder that cannot be used, each with its cause.
  std::vector<std::string> unusable;
};

// Takes folders and files. Throws InputError for a named file that cannot be used, or if none can.
[[nodiscard]] Profiles open_profiles(const Words& paths, bool keep_compute_kernels);

}  // namespace nccltap::cli
