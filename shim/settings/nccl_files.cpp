#include "shim/settings/nccl_files.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>
#include <vector>

#include "collectors/program/launcher.h"
#include "model/descriptor.h"

namespace nccltap::shim {
namespace {

namespace fs = std::filesystem;

std::string contents_of(const fs::path& file) {
  const Descriptor opened = open_file(file, O_RDONLY);
  std::string text;
  std::array<char, 4096> part{};
  for (ssize_t got = 0;
       opened.get() >= 0 && (got = ::read(opened.get(), part.data(), part.size())) > 0;) {
    text.append(part.data(), static_cast<std::size_t>(got));
  }
  return text;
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

}  // namespace

std::optional<FileSetting> setting_in_nccl_files(std::string_view name) {
  const std::string_view named = variable("NCCL_CONF_FILE");
  const std::string lead = '\n' + std::string(name) + '=';
  for (const fs::path& file : {named.empty() ? home_folder() / ".nccl.conf" : fs::path(named),
                               fs::path("/etc/nccl.conf")}) {
    const std::string text = '\n' + contents_of(file);
    if (const std::size_t line = text.find(lead); line != std::string::npos) {
      const std::size_t start = line + lead.size();
      return FileSetting{file, text.substr(start, text.find('\n', start) - start)};
    }
  }
  return std::nullopt;
}

std::string nccl_setting(const char* name) {
  const std::string value(variable(name));
  return value.empty() ? setting_in_nccl_files(name).value_or(FileSetting{}).value : value;
}

}  // namespace nccltap::shim
