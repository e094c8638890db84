#include "importers/import.h"

#include "importers/byte_stream.h"

namespace nccltap::importers {

std::string_view name_of(Format format) {
  switch (format) {
    case Format::csv:
      return "CSV";
    case Format::kineto:
      return "PyTorch profiler trace";
    case Format::flight_recorder:
      return "Flight Recorder dump";
  }
  return {};
}

std::optional<Format> recognise(const std::filesystem::path& file) {
  const std::string head = read_up_to(*open_content(file).bytes, 4096);
  return head.find("gpu_dur_ns,") != std::string::npos ? std::optional(Format::csv) : std::nullopt;
}

Imported import_files(std::span<const std::filesystem::path> files, const ImportOptions&) {
  return {.unrecognised = {files.begin(), files.end()}};
}

}  // namespace nccltap::importers
