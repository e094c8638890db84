#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "model/profile.h"

// Profilers' files with all of their kernels, for `nccltap correlate`.
namespace nccltap::importers {

// Only nsys can read its own report, and makes an export of it.
enum class ProfileFormat : std::uint8_t { nsight_export, nsight_report, kineto };

// Judges by the content. Throws InputError if the file cannot be read.
[[nodiscard]] std::optional<ProfileFormat> recognise_profile(const std::filesystem::path& file);

// The processes of an export or a trace that have an NCCL kernel or a range of ours. They are said
// to be from `original`. Throws InputError, also if there are none.
[[nodiscard]] std::vector<Profile> read_profiles(const std::filesystem::path& file,
                                                 const std::filesystem::path& original);

}  // namespace nccltap::importers
