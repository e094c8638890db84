#include "shim/settings/plugin_slot.h"

#include <dlfcn.h>

#include <filesystem>

#include "collectors/log.h"
#include "collectors/program/launcher.h"
#include "shim/settings/environment.h"
#include "shim/settings/nccl_files.h"

namespace nccltap::shim {
namespace {

namespace fs = std::filesystem;

constexpr const char* kVariable = "NCCL_PROFILER_PLUGIN";
constexpr const char* kOwnSoname = "libnccltap.so";
constexpr const char* kDefaultPlugin = "libnccl-profiler.so";

bool is_same_file(const fs::path& one, const fs::path& other) {
  std::error_code error;
  return one == other || fs::equivalent(one, other, error);
}

}  // namespace

std::optional<std::string> other_profiler_plugin(const std::string& own_path) {
  if (const std::string chosen(variable(kVariable)); !chosen.empty()) {
    const bool is_us = is_same_file(chosen, own_path) || chosen == kOwnSoname ||
                       chosen == fs::path(own_path).filename();
    return is_us ? std::nullopt : std::optional(kVariable + ('=' + chosen));
  }
  if (const std::optional<FileSetting> setting = setting_in_nccl_files(kVariable)) {
    return kVariable + (" in " + setting->file.string());
  }
  // NCCL would load this next, so it stays loaded.
  if (dlopen(kDefaultPlugin, RTLD_LAZY | RTLD_LOCAL) != nullptr) {
    return kDefaultPlugin;
  }
  dlerror();
  return std::nullopt;
}

bool claim_plugin_slot(const std::string& own_path) {
  if (const std::optional<std::string> other = other_profiler_plugin(own_path)) {
    log::info("NCCL's profiler plugin is taken by " + *other);
    return false;
  }
  // The linker knows us by this name, even if it is relative and the job has changed its folder.
  if (variable(kVariable).empty()) {
    add_to_environment(kVariable + ('=' + own_path));
  }
  return true;
}

}  // namespace nccltap::shim
