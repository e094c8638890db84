#include "tests/importers/fuzz/harness.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "importers/bytes/pickle.h"
#include "importers/import.h"
#include "tests/importers/support.h"

namespace nccltap::importers::test {
namespace {

void require(bool holds, const char* promise) {
  if (!holds) {
    std::fprintf(stderr, "Broken promise: %s\n", promise);
    std::abort();
  }
}

std::vector<std::filesystem::path> write_files(std::string_view input) {
  constexpr std::string_view kBoundary = "~~~~";
  constexpr std::size_t kMostFiles = 4;
  static const Folder folder;
  std::vector<std::filesystem::path> files;
  while (!input.empty() && files.size() < kMostFiles) {
    const std::string_view content = input.substr(0, input.find(kBoundary));
    input.remove_prefix(std::min(content.size() + kBoundary.size(), input.size()));
    files.push_back(folder.path() / ("rank_" + std::to_string(files.size())));
    // Truncating a file makes some file systems write it out.
    std::filesystem::remove(files.back());
    std::ofstream(files.back(), std::ios::binary) << content;
  }
  return files;
}

bool is_for(Reader reader, std::string_view input, const std::filesystem::path& first_file) {
  try {
    const std::optional<Format> format = recognise(first_file);
    if (format == Format::flight_recorder) {
      return reader == (is_pickle(input) ? Reader::pickle : Reader::flight_json);
    }
    return format && reader == (format == Format::csv ? Reader::csv : Reader::kineto);
  } catch (const InputError&) {
    return true;
  }
}

std::size_t read_rows(RowSource& source) {
  const std::vector<Communicator>& known = source.process().communicators;
  std::size_t text_and_rows = 0;
  source.rewind();
  while (const Row* row = source.next()) {
    const auto is_its_own = [&](const Communicator& comm) { return &comm == row->comm; };
    require(row->comm == nullptr || std::ranges::any_of(known, is_its_own),
            "comm is the process's");
    require(row->kind != Kind::meta, "meta rows are the process");
    require(row->seq.value_or(0) >= 0 && row->gpu_dur_ns.value_or(0) >= 0, "nothing is negative");
    const std::string texts = std::string(row->op_name()).append(row->info).append(row->range);
    text_and_rows += texts.size() + 1;
  }
  return text_and_rows;
}

}  // namespace

void fuzz(Reader reader, const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::vector<std::filesystem::path> files = write_files(input);
  if (files.empty() || !is_for(reader, input, files.front())) {
    return;
  }
  const Imported imported = import_files(files);
  for (const std::string& error : imported.errors) {
    require(error.starts_with(files.front().parent_path().native()), "an error names its file");
  }
  for (const ImportedProcess& process : imported.processes) {
    const std::size_t first_time = read_rows(*process.source);
    require(read_rows(*process.source) == first_time, "a rewound source repeats itself");
  }
}

}  // namespace nccltap::importers::test
