#pragma once

#include <filesystem>
#include <vector>

#include "model/profile.h"

namespace nccltap::cli {

// Reads a .nsys-rep through a temporary export, made by the nsys on the PATH. Throws InputError.
// No other thread may be running.
[[nodiscard]] std::vector<Profile> read_through_nsys(const std::filesystem::path& report);

}  // namespace nccltap::cli
