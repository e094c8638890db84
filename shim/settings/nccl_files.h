#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

// NCCL's own files of settings. It reads them into the environment at its first init, which comes
// after we start.
namespace nccltap::shim {

struct FileSetting {
  std::filesystem::path file;
  std::string value;
};

// From the first file that has it, as NCCL would.
[[nodiscard]] std::optional<FileSetting> setting_in_nccl_files(std::string_view name);

// The environment's value, or else the files'. Empty if it has none.
[[nodiscard]] std::string nccl_setting(const char* name);

}  // namespace nccltap::shim
