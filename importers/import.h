#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/row.h"

// Files other than journals, as rows. docs/inputs.md says what is read, and within which limits.
namespace nccltap::importers {

enum class Format : std::uint8_t { csv, kineto, flight_recorder };

// For messages: "CSV", "PyTorch profiler trace" or "Flight Recorder dump".
[[nodiscard]] std::string_view name_of(Format format);

// Judges by the first few kilobytes, unpacked if they are packed. Nothing for journals, our own
// Chrome traces and unrelated files. Throws InputError if the file cannot be read.
[[nodiscard]] std::optional<Format> recognise(const std::filesystem::path& file);

struct ImportedProcess {
  std::filesystem::path file;
  Format format = Format::csv;
  // Keeps no file open between calls. Different sources may be read on different threads.
  std::unique_ptr<RowSource> source;
};

struct Imported {
  // In the order of the files; a merged CSV or trace gives several.
  std::vector<ImportedProcess> processes;
  // One message for each file that was recognised and could not be used: "FILE:LINE: cause".
  std::vector<std::string> errors;
  // The files that recognise() does not know.
  std::vector<std::filesystem::path> unrecognised;
};

struct ImportOptions {
  // Called after each file, from any thread, one call at a time.
  std::function<void(const std::filesystem::path&)> file_done;
};

// Pass all files of a job together: profiler traces and dumps are numbered with the help of their
// siblings. A bad file costs only itself.
[[nodiscard]] Imported import_files(std::span<const std::filesystem::path> files,
                                    const ImportOptions& options = {});

}  // namespace nccltap::importers
