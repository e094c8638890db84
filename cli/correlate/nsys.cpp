#include "cli/correlate/nsys.h"

#include <chrono>
#include <csignal>
#include <string>

#include "importers/bytes/byte_stream.h"
#include "importers/bytes/text.h"
#include "importers/profile_import.h"
#include "system/temporary_folder.h"
#include "system/tool_run.h"

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;

// A report of gigabytes takes many minutes.
constexpr std::chrono::hours kPatience{24};

std::vector<Profile> export_and_read(const fs::path& report) {
  const TemporaryFolder folder("nccltap-nsys");
  // nsys goes by the suffix.
  const fs::path input = folder.path() / "profile.nsys-rep";
  fs::create_symlink(fs::absolute(report), input);
  const fs::path output = folder.path() / "profile.sqlite";
  const auto run_export = [&](Words options) {
    options.insert(options.begin(), {"nsys", "export", "--type=sqlite", "--quiet=true"});
    options.insert(options.end(), {"--force-overwrite=true", "--output", output, input});
    return run_tool(options, {}, kPatience, folder.path() / "log");
  };
  ToolEnd end = run_export({"--include-json=true"});
  if (!end.failure.empty() && importers::contains(end.output, "include-json")) {
    // An nsys from before that option.
    end = run_export({});
  }
  if (!end.failure.empty() || !fs::exists(output)) {
    importers::refuse(report, "can be read only through nsys, which failed:\n" +
                                  std::string(importers::trimmed(end.output)) +
                                  "\nPut the nsys that made it on the PATH, or give the file that "
                                  "`nsys export --type sqlite --include-json true` makes of it.");
  }
  return importers::read_profiles(output, report);
}

}  // namespace

std::vector<Profile> read_through_nsys(const fs::path& report) {
  try {
    return export_and_read(report);
  } catch (const Interrupted& interrupted) {
    // Only now that the temporary files are gone.
    std::raise(interrupted.signal());
    throw;
  }
}

}  // namespace nccltap::cli
