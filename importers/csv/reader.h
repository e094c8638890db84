#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "importers/bytes/byte_stream.h"

namespace nccltap::importers {

struct CsvDialect {
  char separator = ',';
  // With '\n', a carriage return before it is dropped too.
  char newline = '\n';
};

// Splits RFC 4180 text into records and cells, which are valid until the next record.
class CsvReader {
 public:
  // `file` is for messages, and must outlive the reader.
  CsvReader(std::unique_ptr<ByteStream> bytes, const std::filesystem::path& file,
            CsvDialect dialect, std::size_t buffer_bytes);

  // False after the last record.
  [[nodiscard]] bool next();
  // Passes over what precedes the records: `bytes` that make up that many lines.
  void skip(std::uint64_t bytes, std::int64_t lines);

  [[nodiscard]] std::span<const std::string_view> cells() const {
    return std::span(cells_).first(cell_count_);
  }
  // The record as written, with its line ending.
  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] bool has_line_ending() const { return text_.ends_with(dialect_.newline); }
  // Where the record begins.
  [[nodiscard]] std::int64_t line() const { return line_; }
  [[nodiscard]] std::uint64_t offset() const { return consumed_ - text_.size(); }

  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  [[nodiscard]] std::string_view unread() const;
  void refill();
  // These give the length of the record, or 0 if more must be read to find its end.
  std::size_t split(std::string_view text);
  std::size_t split_quoted(std::string_view text);
  void split_plain(std::string_view line);
  // Appends the cell's content to unquoted_, and gives the position after its closing quote.
  std::size_t unquote(std::string_view text, std::size_t opening);
  [[nodiscard]] std::string_view without_return(std::string_view cell) const;
  void add_cell(std::string_view cell);
  void grow_cells();

  std::unique_ptr<ByteStream> bytes_;
  const std::filesystem::path* file_;
  CsvDialect dialect_;
  std::vector<char> buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool at_end_ = false;

  std::string_view text_;
  std::vector<std::string_view> cells_;
  std::size_t cell_count_ = 0;
  // Cells point into these, so each is reserved in full before it is filled.
  std::string unquoted_;
  std::uint64_t consumed_ = 0;
  std::int64_t line_ = 0;
  std::int64_t next_line_ = 1;
};

}  // namespace nccltap::importers
