#pragma once

#include <filesystem>

#include "exporters/chakra/graph.h"
#include "exporters/merged/placed_rows.h"
#include "exporters/merged/selection.h"

namespace nccltap {

// Writes a file for each selected rank, and the map of their groups. Has one file open at a time.
// Throws InputError if no collective, send or receive is selected.
void write_chakra_files(const PlacedRows& rows, const Selection& selection,
                        const chakra::Form& form, const std::filesystem::path& folder);

}  // namespace nccltap
