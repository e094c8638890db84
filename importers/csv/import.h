#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "importers/bytes/scratch_file.h"
#include "importers/csv/layout.h"
#include "model/row.h"

namespace nccltap::importers {

// A source for each process in the file, by rank. `scratch` is used only if rows must be regrouped.
[[nodiscard]] std::vector<std::unique_ptr<RowSource>> import_csv(
    const std::filesystem::path& file, const CsvLayout& layout,
    const std::shared_ptr<ScratchFile>& scratch);

}  // namespace nccltap::importers
