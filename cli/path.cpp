#include <filesystem>
#include <memory>
#include <stdexcept>

#include "cli/subcommands.h"
#include "console/console.h"
#include "console/errors.h"
#include "launcher/preload.h"

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;

struct PathOptions {
  bool include = false;
  bool cmake = false;
};

fs::path installed_folder_of(const fs::path& file) {
  if (!fs::exists(file)) {
    throw std::runtime_error(file.string() + " is missing: it comes with cmake --install or pip");
  }
  return file.parent_path();
}

fs::path path_for(const PathOptions& options) {
  if (options.include && options.cmake) {
    throw UsageError("give --include or --cmake, not both");
  }
  fs::path library = find_library();
  const fs::path prefix = library.parent_path().parent_path();
  if (options.include) {
    return installed_folder_of(prefix / "include/nccltap.h");
  }
  if (options.cmake) {
    return installed_folder_of(prefix / "lib/cmake/nccltap/nccltapConfig.cmake");
  }
  return library;
}

}  // namespace

void add_path(CommandLine& command_line) {
  const Subcommand command =
      command_line.add("path", "Print the library's path, for LD_PRELOAD",
                       "  LD_PRELOAD=$(nccltap path) torchrun --nproc-per-node 4 train.py\n"
                       "  cc -I \"$(nccltap path --include)\" job.c -ldl");
  const auto options = std::make_shared<PathOptions>();
  command.flag("--include", "Print the folder of nccltap.h instead", options->include);
  command.flag("--cmake", "Print the folder of the CMake package instead", options->cmake);
  command.action([options](const Words&) {
    print(path_for(*options).string() + '\n');
    return kDone;
  });
}

}  // namespace nccltap::cli
