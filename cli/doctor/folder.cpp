#include "cli/doctor/folder.h"

#include <fmt/core.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "model/descriptor.h"
#include "shim/settings/settings.h"

namespace nccltap::doctor {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMebibyte = 1 << 20;

struct FileSystem {
  std::uint32_t magic;
  std::string_view name;
  std::string_view caution;
};

constexpr std::string_view kInMemory = "it takes the job's memory, and ends with the machine";
constexpr std::array kFileSystems{
    FileSystem{0xef53, "ext4"},
    FileSystem{0x58465342, "XFS"},
    FileSystem{0x9123683e, "Btrfs"},
    FileSystem{0x2fc12fc1, "ZFS"},
    FileSystem{0x6969, "NFS (network)"},
    FileSystem{0x0bd00bd0, "Lustre (network)"},
    FileSystem{0x47504653, "GPFS (network)"},
    FileSystem{0x19830326, "BeeGFS (network)"},
    FileSystem{0x00c36400, "CephFS (network)"},
    FileSystem{0xff534d42, "SMB (network)"},
    FileSystem{0xfe534d42, "SMB (network)"},
    FileSystem{0x01021997, "9p"},
    FileSystem{0x01021994, "tmpfs", kInMemory},
    FileSystem{0x858458f6, "ramfs", kInMemory},
    FileSystem{0x794c7630, "overlayfs", "in a container, it ends with the container"},
    FileSystem{0x65735546, "FUSE", "an object store may lose the files of a job that is killed"},
};

fs::path nearest_existing(fs::path path) {
  std::error_code ignored;
  while (!fs::exists(fs::symlink_status(path, ignored)) && path.has_relative_path()) {
    path = path.parent_path();
  }
  return path;
}

// Permissions say nothing about quotas, full disks or what a server allows root.
void try_writing_in(const fs::path& folder) {
  std::string name = folder / ".nccltap-doctor-XXXXXX";
  const Descriptor file(mkstemp(name.data()));
  if (file.get() < 0) {
    throw_errno(folder);
  }
  unlink(name.c_str());
  write_fully(file.get(), std::string(4096, ' '), folder);
}

Check describe(const Config& config, const fs::path& existing) {
  struct statfs facts {};
  if (statfs(existing.c_str(), &facts) != 0) {
    throw_errno(existing);
  }
  const auto magic = static_cast<std::uint32_t>(facts.f_type);
  const auto* known = std::ranges::find(kFileSystems, magic, &FileSystem::magic);
  const bool is_known = known != kFileSystems.end();
  const std::uint64_t free_bytes = facts.f_bavail * facts.f_bsize;

  Check check{.name = "output", .outcome = Outcome::pass};
  check.detail = fmt::format(
      "{} can be written, with {} MiB free on {}", config.folder.string(), free_bytes / kMebibyte,
      is_known ? std::string(known->name) : fmt::format("a file system of type {:#x}", magic));
  check.figures.emplace_back("free_bytes", free_bytes);
  if (is_known && !known->caution.empty()) {
    check.outcome = Outcome::warn;
    check.detail += fmt::format(": {}", known->caution);
  }
  if (free_bytes < config.max_bytes) {
    check.outcome = Outcome::warn;
    check.detail += fmt::format(". Each process may write a journal of {} MiB (NCCL_TAP_MAX_MB)",
                                config.max_bytes / kMebibyte);
  }
  return check;
}

}  // namespace

Check check_output_folder() {
  const Config config = shim::read_settings().config;
  try {
    const fs::path existing = nearest_existing(config.folder);
    try_writing_in(existing);
    return describe(config, existing);
  } catch (const std::system_error& error) {
    return {"output", Outcome::fail,
            fmt::format("{} cannot be written ({}). NCCL_TAP_DIR names another folder",
                        config.folder.string(), error.what())};
  }
}

}  // namespace nccltap::doctor
