#include "launcher/preload.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <string_view>
#include <system_error>

namespace nccltap {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLibraryName = "nccltap.so";
constexpr std::string_view kLinkName = "libnccltap.so";

// The loader splits LD_PRELOAD at spaces and colons, expands `$`, and knows no quoting.
bool loader_can_read(const fs::path& path) {
  return path.native().find_first_of(" :$") == std::string::npos;
}

fs::path make_private_folder() {
  std::error_code error;
  fs::path parent = fs::temp_directory_path(error);
  if (error || !parent.is_absolute() || !loader_can_read(parent)) {
    parent = "/tmp";
  }
  std::string folder = parent / "nccltap-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot link to the library from " + parent.string());
  }
  return folder;
}

// It refuses to start unless it is first, in a job that sets its own default options.
bool is_address_sanitizer(const fs::path& entry) {
  const std::string name = entry.filename();
  return name.starts_with("libasan.") || name.starts_with("libclang_rt.asan");
}

}  // namespace

std::vector<std::string> preloads_of_others() {
  const char* const inherited = std::getenv("LD_PRELOAD");
  std::string_view rest = inherited != nullptr ? inherited : "";
  std::vector<std::string> others;
  while (!rest.empty()) {
    const std::string_view entry = rest.substr(0, rest.find_first_of(" :"));
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    const fs::path name = fs::path(entry).filename();
    if (!entry.empty() && name != kLibraryName && name != kLinkName) {
      others.emplace_back(entry);
    }
  }
  return others;
}

fs::path find_library() {
  fs::path library =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / kLibraryName;
  if (!fs::is_regular_file(library)) {
    throw std::runtime_error(library.string() +
                             " is missing: keep the bin and lib folders side by side");
  }
  return library;
}

Preload::Preload(const fs::path& library) {
  fs::path entry = library;
  if (!loader_can_read(library)) {
    link_folder_ = make_private_folder();
    entry = link_folder_ / kLibraryName;
    fs::create_symlink(library, entry);
  }
  // An earlier NCCL, or an earlier library that replaces dlsym, would hide calls from ours.
  std::vector<std::string> entries = preloads_of_others();
  entries.insert(std::ranges::find_if_not(entries, is_address_sanitizer), entry);
  for (const std::string& each : entries) {
    value_ += (value_.empty() ? "" : ":") + each;
  }
}

Preload::~Preload() {
  if (!link_folder_.empty()) {
    std::error_code ignored;
    fs::remove_all(link_folder_, ignored);
  }
}

}  // namespace nccltap
