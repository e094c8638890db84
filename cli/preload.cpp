#include "cli/preload.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <string_view>
#include <system_error>

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLibraryName = "libnccltap.so";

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

// Two copies of the library would record each call twice.
std::string preloads_of_others() {
  const char* const inherited = std::getenv("LD_PRELOAD");
  std::string_view rest = inherited != nullptr ? inherited : "";
  std::string others;
  while (!rest.empty()) {
    const std::string_view entry = rest.substr(0, rest.find_first_of(" :"));
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    if (!entry.empty() && fs::path(entry).filename() != kLibraryName) {
      others.append(entry).append(":");
    }
  }
  return others;
}

}  // namespace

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
  // Ours goes last: a sanitizer's runtime refuses to start unless it is first.
  value_ = preloads_of_others() + entry.string();
}

Preload::~Preload() {
  if (!link_folder_.empty()) {
    std::error_code ignored;
    fs::remove_all(link_folder_, ignored);
  }
}

}  // namespace nccltap::cli
