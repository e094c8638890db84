#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace nccltap {

using Paths = std::vector<std::filesystem::path>;

// The regular files in a folder and below it, by depth and then by name. Links are followed, and no
// folder counts twice. Each folder that cannot be listed adds a sentence to `problems`.
[[nodiscard]] Paths files_below(const std::filesystem::path& folder,
                                std::vector<std::string>& problems);

// As a shell expands `*`.
[[nodiscard]] Paths paths_matching(const std::string& pattern);
// A pattern that matches only this text.
[[nodiscard]] std::string escape_pattern(const std::string& text);

}  // namespace nccltap
