#include "cli/correlate/nsys.h"

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <string>
#include <system_error>

#include "cli/doctor/child.h"
#include "importers/byte_stream.h"
#include "importers/profile_import.h"
#include "importers/text.h"
#include "model/descriptor.h"

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;

// A report of gigabytes takes many minutes.
constexpr std::chrono::hours kPatience{24};

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(fs::absolute(fs::temp_directory_path()) / "nccltap-nsys-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) {
      throw_errno(path_);
    }
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] fs::path file(std::string_view name) const { return fs::path(path_) / name; }

 private:
  std::string path_;
};

std::vector<Profile> export_and_read(const fs::path& report) {
  const TemporaryFolder folder;
  // nsys goes by the suffix.
  const fs::path input = folder.file("profile.nsys-rep");
  fs::create_symlink(fs::absolute(report), input);
  const fs::path output = folder.file("profile.sqlite");
  const auto run_export = [&](Words options) {
    options.insert(options.begin(), {"nsys", "export", "--type=sqlite", "--quiet=true"});
    options.insert(options.end(), {"--force-overwrite=true", "--output", output, input});
    return doctor::run_child(options, {}, kPatience, folder.file("log"));
  };
  doctor::ChildEnd end = run_export({"--include-json=true"});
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
  } catch (const doctor::Interrupted& interrupted) {
    // Only now that the temporary files are gone.
    std::raise(interrupted.signal());
    throw;
  }
}

}  // namespace nccltap::cli
