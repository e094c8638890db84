#include "shim/settings/plugin_slot.h"

#include <dlfcn.h>
#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "collectors/log.h"
#include "collectors/program/launcher.h"
#include "model/descriptor.h"
#include "shim/settings/environment.h"

namespace nccltap::shim {
namespace {

namespace fs = std::filesystem;

constexpr const char* kVariable = "NCCL_PROFILER_PLUGIN";
constexpr const char* kOwnSoname = "libnccltap.so";
constexpr const char* kDefaultPlugin = "libnccl-profiler.so";

bool sets_variable(const fs::path& file) {
  const Descriptor opened = open_file(file, O_RDONLY);
  std::string text = "\n";
  std::array<char, 4096> part{};
  for (ssize_t got = 0;
       opened.get() >= 0 && (got = ::read(opened.get(), part.data(), part.size())) > 0;) {
    text.append(part.data(), static_cast<std::size_t>(got));
  }
  return text.find('\n' + std::string(kVariable) + '=') != std::string::npos;
}

// Not getpwuid, which may open a socket and wait for a directory server.
fs::path home_folder() {
  const std::unique_ptr<FILE, int (*)(FILE*)> users(std::fopen("/etc/passwd", "re"), std::fclose);
  passwd user{};
  passwd* found = nullptr;
  std::vector<char> texts(16 * 1024);
  while (users && fgetpwent_r(users.get(), &user, texts.data(), texts.size(), &found) == 0) {
    if (user.pw_uid == getuid()) {
      return user.pw_dir;
    }
  }
  return variable("HOME");
}

// NCCL reads these into the environment at its first init, which comes after this.
std::vector<fs::path> configuration_files() {
  const std::string_view named = variable("NCCL_CONF_FILE");
  return {"/etc/nccl.conf", named.empty() ? home_folder() / ".nccl.conf" : fs::path(named)};
}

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
  for (const fs::path& file : configuration_files()) {
    if (sets_variable(file)) {
      return kVariable + (" in " + file.string());
    }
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
