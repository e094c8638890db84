#pragma once

#include <filesystem>
#include <string_view>

#include "importers/bytes/plain_data.h"

namespace nccltap::importers {

// Whether it begins like a pickle of protocol 2 to 5.
[[nodiscard]] bool is_pickle(std::string_view head);

// Reads numbers, texts, lists, tuples and dictionaries. Nothing is ever imported or called: the
// instructions that would are refused by name.
[[nodiscard]] PlainData read_pickle(std::string_view bytes, const std::filesystem::path& file);

}  // namespace nccltap::importers
