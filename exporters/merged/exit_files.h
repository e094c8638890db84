#pragma once

#include <filesystem>
#include <span>

#include "inputs/sources.h"

// The CSV and the Chrome trace that a process writes at a clean exit.
namespace nccltap {

// Writes both for each process, whole, as FOLDER/HOST/STEM.csv and FOLDER/HOST/STEM.trace.json.
void write_exit_files(std::span<const Source* const> sources, const std::filesystem::path& folder);

}  // namespace nccltap
