#include "tests/importers/support.h"

#include <zlib.h>
#include <zstd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

namespace nccltap::importers::test {

Folder::Folder() {
  std::string name = std::filesystem::temp_directory_path() / "nccltap-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), name);
  }
  path_ = name;
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path Folder::write(const std::string& name, std::string_view content) {
  const std::filesystem::path& file = files_.emplace_back(path_ / name);
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

Imported Folder::import() const {
  return import_files(files_);
}

std::vector<Row> rows_of(const ImportedProcess& imported) {
  std::vector<Row> rows;
  imported.source->rewind();
  while (const Row* row = imported.source->next()) {
    Row& copy = rows.emplace_back(*row);
    copy.other_op = copy.info = copy.algo = copy.proto = copy.range = {};
  }
  return rows;
}

std::vector<std::optional<std::int64_t>> seqs_of(const ImportedProcess& imported) {
  std::vector<std::optional<std::int64_t>> seqs;
  for (const Row& row : rows_of(imported)) {
    seqs.push_back(row.seq);
  }
  return seqs;
}

std::string refusal_of(const std::string& name, std::string_view content) {
  Folder folder;
  folder.write(name, content);
  const Imported imported = folder.import();
  if (imported.errors.empty()) {
    return imported.unrecognised.empty() ? "accepted" : "unrecognised";
  }
  return replaced(imported.errors.front(), folder.path().string() + "/", "");
}

std::string gzipped(std::string_view content) {
  constexpr int kWithGzipHeader = MAX_WBITS + 16;
  z_stream state{};
  deflateInit2(&state, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kWithGzipHeader, 8, Z_DEFAULT_STRATEGY);
  std::string input(content);
  std::string packed(deflateBound(&state, input.size()), '\0');
  state.next_in = reinterpret_cast<Bytef*>(input.data());
  state.avail_in = static_cast<uInt>(input.size());
  state.next_out = reinterpret_cast<Bytef*>(packed.data());
  state.avail_out = static_cast<uInt>(packed.size());
  deflate(&state, Z_FINISH);
  packed.resize(state.total_out);
  deflateEnd(&state);
  return packed;
}

std::string zstd_packed(std::string_view content) {
  std::string packed(ZSTD_compressBound(content.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), content.data(), content.size(), 1));
  return packed;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != std::string::npos;
       at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    text += &part == parts.data() ? "" : separator;
    text += part;
  }
  return text;
}

}  // namespace nccltap::importers::test
