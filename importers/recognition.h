#pragma once

#include <filesystem>
#include <optional>

#include "importers/csv/layout.h"
#include "importers/import.h"

namespace nccltap::importers {

struct Recognition {
  Format format = Format::csv;
  // For a CSV.
  CsvLayout layout;
};

// recognise(), with what it learnt on the way.
[[nodiscard]] std::optional<Recognition> examine(const std::filesystem::path& file);

}  // namespace nccltap::importers
