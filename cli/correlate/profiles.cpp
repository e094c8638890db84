#include "cli/correlate/profiles.h"

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

#include "cli/correlate/nsys.h"
#include "importers/bytes/byte_stream.h"
#include "importers/profile_import.h"
#include "inputs/find_files.h"
#include "report/sentences/wording.h"
#include "system/parallel.h"

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;
using importers::ProfileFormat;

struct ProfileFile {
  fs::path path;
  bool is_named = false;
  std::optional<ProfileFormat> format;
  std::vector<analysis::CorrelatedProfile> processes;
  std::string error;
};

std::vector<ProfileFile> list_files(const Words& paths, std::vector<std::string>& problems) {
  std::vector<ProfileFile> files;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (fs::is_directory(status)) {
      for (fs::path& found : files_below(path, problems)) {
        files.push_back({std::move(found)});
      }
    } else if (fs::is_regular_file(status)) {
      files.push_back({.path = path, .is_named = true});
    } else {
      importers::refuse(path, error ? error.message() : "is a pipe or a device; save it to a file");
    }
  }
  return files;
}

template <typename Action>
void attempt(ProfileFile& file, const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    if (file.is_named) {
      throw;
    }
    file.error = error.what();
  }
}

void take(std::vector<Profile> profiles, bool keep_compute_kernels, ProfileFile& file) {
  for (Profile& profile : profiles) {
    analysis::CorrelatedProfile& entry = file.processes.emplace_back(std::move(profile));
    if (!keep_compute_kernels) {
      entry.profile.compute_kernels = std::vector<ProfiledKernel>();
    }
  }
}

void read_files(std::vector<ProfileFile>& files, bool keep_compute_kernels) {
  for_each_index(files.size(), [&](std::size_t index) {
    ProfileFile& file = files[index];
    attempt(file, [&] {
      file.format = importers::recognise_profile(file.path);
      if (!file.format && file.is_named) {
        importers::refuse(file.path,
                          "is neither an Nsight Systems report or SQLite export, nor a PyTorch "
                          "profiler trace. The run's own files go before --with");
      }
      if (file.format && file.format != ProfileFormat::nsight_report) {
        take(importers::read_profiles(file.path, file.path), keep_compute_kernels, file);
      }
    });
  });
  std::map<fs::path, ProfileFile*> exports;
  for (ProfileFile& file : files) {
    if (file.format == ProfileFormat::nsight_export && !file.processes.empty()) {
      exports.emplace(fs::path(file.path).replace_extension(), &file);
    }
  }
  for (ProfileFile& file : files) {
    if (file.format != ProfileFormat::nsight_report) {
      continue;
    }
    const auto beside = exports.find(fs::path(file.path).replace_extension());
    ProfileFile* const exported = beside != exports.end() ? beside->second : nullptr;
    if (exported != nullptr &&
        fs::last_write_time(exported->path) >= fs::last_write_time(file.path)) {
      continue;
    }
    attempt(file, [&] { take(read_through_nsys(file.path), keep_compute_kernels, file); });
    // It is of an earlier profile under the same name.
    if (exported != nullptr && !file.processes.empty()) {
      exported->processes.clear();
    }
  }
}

}  // namespace

Profiles open_profiles(const Words& paths, bool keep_compute_kernels) {
  Profiles profiles;
  std::vector<ProfileFile> files = list_files(paths, profiles.unusable);
  read_files(files, keep_compute_kernels);

  using Number = std::optional<std::int64_t>;
  std::set<std::tuple<std::string, Number, Number, Number, Number, std::size_t>> seen;
  for (ProfileFile& file : files) {
    if (!file.error.empty()) {
      profiles.unusable.push_back(file.error);
    }
    for (analysis::CorrelatedProfile& entry : file.processes) {
      const Profile& profile = entry.profile;
      const bool is_kineto = file.format == ProfileFormat::kineto;
      // An Nsight profile has its rank only from the name of its file.
      const std::tuple identity(profile.host, profile.pid, is_kineto ? profile.rank : std::nullopt,
                                profile.start_ns, profile.end_ns, profile.nccl_kernels.size());
      if (!seen.insert(identity).second) {
        continue;
      }
      if (is_kineto) {
        profiles.kineto_files.push_back(file.path);
      }
      profiles.processes.push_back(std::move(entry));
    }
  }
  if (profiles.processes.empty()) {
    std::string message =
        "no usable Nsight Systems or PyTorch profiler file is in " + report::list_text(paths);
    for (const std::string& problem : profiles.unusable) {
      message += "\n  " + problem;
    }
    throw InputError(message);
  }
  return profiles;
}

}  // namespace nccltap::cli
