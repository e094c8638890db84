#include "tests/unit/support/files.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "model/descriptor.h"

namespace nccltap::test {
namespace {

namespace fs = std::filesystem;

bool consume(std::string_view& text, std::string_view prefix) {
  const bool is_there = text.starts_with(prefix);
  text.remove_prefix(is_there ? prefix.size() : 0);
  return is_there;
}

std::string take_until(std::string_view& text, std::string_view stops) {
  const std::size_t length = text.find_first_of(stops);
  if (length == std::string_view::npos) {
    throw std::runtime_error("the CSV ends inside a field");
  }
  std::string taken(text.substr(0, length));
  text.remove_prefix(length);
  return taken;
}

std::string take_field(std::string_view& text) {
  if (!consume(text, "\"")) {
    return take_until(text, ",\"\r\n");
  }
  std::string field = take_until(text, "\"");
  while (consume(text, "\"\"")) {
    field += '"';
    field += take_until(text, "\"");
  }
  text.remove_prefix(1);
  return field;
}

std::vector<std::string> take_line(std::string_view& text) {
  std::vector<std::string> fields{take_field(text)};
  while (consume(text, ",")) {
    fields.push_back(take_field(text));
  }
  if (!consume(text, "\r\n")) {
    throw std::runtime_error("a CSV field is followed by neither a comma nor CRLF");
  }
  return fields;
}

}  // namespace

TempFolder::TempFolder() {
  std::string name = fs::temp_directory_path() / "nccltap-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) {
    throw_errno(name);
  }
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::vector<std::string> TempFolder::names() const {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::string read_file(const fs::path& file) {
  std::string bytes(fs::file_size(file), '\0');
  std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

void write_file(const fs::path& file, std::string_view bytes) {
  // ext4 flushes a file that is truncated and written again, which is slow.
  fs::remove(file);
  write_fully(open_or_throw(file, O_WRONLY | O_CREAT).get(), bytes, file);
}

std::vector<CsvRow> parse_strict_csv(std::string_view text) {
  const std::vector<std::string> header = take_line(text);
  std::vector<CsvRow> rows;
  while (!text.empty()) {
    const std::vector<std::string> fields = take_line(text);
    if (fields.size() != header.size()) {
      throw std::runtime_error("a CSV row has " + std::to_string(fields.size()) + " fields");
    }
    CsvRow& row = rows.emplace_back();
    for (std::size_t column = 0; column < header.size(); ++column) {
      row[header[column]] = fields[column];
    }
  }
  return rows;
}

}  // namespace nccltap::test
