#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

#include "cli/sources.h"

// The CSV and the Chrome trace that a process writes at a clean exit.
namespace nccltap::cli {

// Writes both for each process, as FOLDER/HOST/STEM.csv and FOLDER/HOST/STEM.trace.json.
void write_exit_files(std::span<const Source* const> sources, const std::filesystem::path& folder);

// Writes, beside the journals of processes that have died, the files that they did not get to.
// `export_setting` is NCCL_TAP_EXPORT, for a journal that does not say. Returns for how many.
std::size_t complete_exit_files(std::span<const Source> journals,
                                const std::string& export_setting);

}  // namespace nccltap::cli
