#pragma once

#include <filesystem>
#include <vector>

#include "model/profile.h"

namespace nccltap::importers {

// Each process in what `nsys export --type sqlite` wrote. Throws InputError.
[[nodiscard]] std::vector<Profile> read_nsight_export(const std::filesystem::path& file);

}  // namespace nccltap::importers
