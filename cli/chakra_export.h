#pragma once

#include <filesystem>

#include "cli/placed_rows.h"
#include "cli/selection.h"
#include "exporters/chakra.h"

namespace nccltap::cli {

// Writes a file for each selected rank, and the map of their groups. Has one file open at a time.
// Throws InputError if no collective, send or receive is selected.
void write_chakra_files(const PlacedRows& rows, const Selection& selection,
                        const chakra::Form& form, const std::filesystem::path& folder);

}  // namespace nccltap::cli
