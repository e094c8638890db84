#include "importers/csv/reader.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "importers/limits.h"

namespace nccltap::importers {
namespace {

// The top bit of each of eight bytes that equals `wanted`.
std::uint64_t bytes_equal_to(const char* eight, char wanted) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  constexpr std::uint64_t kLowBits = 0x7f * kEachByte;
  std::uint64_t word = 0;
  std::memcpy(&word, eight, sizeof word);
  const std::uint64_t difference = word ^ (static_cast<unsigned char>(wanted) * kEachByte);
  return ~(((difference & kLowBits) + kLowBits) | difference | kLowBits);
}

}  // namespace

CsvReader::CsvReader(std::unique_ptr<ByteStream> bytes, const std::filesystem::path& file,
                     CsvDialect dialect, std::size_t buffer_bytes)
    : bytes_(std::move(bytes)), file_(&file), dialect_(dialect), buffer_(buffer_bytes) {}

bool CsvReader::next() {
  line_ = next_line_;
  std::size_t length = 0;
  while (length == 0) {
    if (begin_ == end_ && at_end_) {
      return false;
    }
    length = split(unread());
    if (length == 0) {
      refill();
    }
  }
  text_ = unread().substr(0, length);
  begin_ += length;
  consumed_ += length;
  ++next_line_;
  return true;
}

void CsvReader::skip(std::uint64_t bytes, std::int64_t lines) {
  consumed_ += bytes;
  next_line_ += lines;
  while (bytes > end_ - begin_ && !at_end_) {
    bytes -= end_ - begin_;
    begin_ = end_;
    refill();
  }
  begin_ += std::min<std::uint64_t>(bytes, end_ - begin_);
}

void CsvReader::refuse(const std::string& cause) const {
  importers::refuse(*file_, line_, cause);
}

std::string_view CsvReader::unread() const {
  return {buffer_.data() + begin_, end_ - begin_};
}

void CsvReader::refill() {
  const std::size_t kept = end_ - begin_;
  if (kept >= limit::kCsvRowBytes) {
    refuse("the row is longer than " + std::to_string(limit::kCsvRowBytes / limit::kMebibyte) +
           " MiB: a quote may have been left open");
  }
  std::memmove(buffer_.data(), buffer_.data() + begin_, kept);
  if (kept == buffer_.size()) {
    buffer_.resize(std::min(2 * kept, limit::kCsvRowBytes));
  }
  begin_ = 0;
  end_ = kept + bytes_->read(std::span(buffer_).subspan(kept));
  at_end_ = end_ < buffer_.size();
}

std::size_t CsvReader::split(std::string_view text) {
  const std::size_t newline = text.find(dialect_.newline);
  if (newline == std::string_view::npos && !at_end_) {
    return 0;
  }
  cell_count_ = 0;
  const std::string_view line = text.substr(0, newline);
  if (line.find('"') != std::string_view::npos) {
    return split_quoted(text);
  }
  split_plain(without_return(line));
  return std::min(line.size() + 1, text.size());
}

// Cells are a few bytes long, so a search for each separator would cost more than it finds.
void CsvReader::split_plain(std::string_view line) {
  std::size_t start = 0;
  const auto end_cell_at = [&](std::size_t end) {
    add_cell({line.data() + start, end - start});
    start = end + 1;
  };
  std::size_t at = 0;
  for (; at + 8 <= line.size(); at += 8) {
    std::uint64_t found = bytes_equal_to(line.data() + at, dialect_.separator);
    for (; found != 0; found &= found - 1) {
      end_cell_at(at + static_cast<std::size_t>(std::countr_zero(found) / 8));
    }
  }
  for (; at < line.size(); ++at) {
    if (line[at] == dialect_.separator) {
      end_cell_at(at);
    }
  }
  end_cell_at(line.size());
}

std::size_t CsvReader::split_quoted(std::string_view text) {
  unquoted_.clear();
  unquoted_.reserve(text.size());
  for (std::size_t at = 0;;) {
    const std::size_t start = text.find_first_not_of(' ', at);
    const bool is_quoted = start != std::string_view::npos && text[start] == '"';
    const std::size_t content = unquoted_.size();
    if (is_quoted) {
      at = unquote(text, start);
    }
    if (at == std::string_view::npos && at_end_) {
      refuse("a quote is never closed: the file may have been cut short");
    }
    std::size_t end = std::min(at, text.size());
    while (end < text.size() && text[end] != dialect_.separator && text[end] != dialect_.newline) {
      ++end;
    }
    if (end == text.size() && !at_end_) {
      return 0;
    }
    const bool is_last = end == text.size() || text[end] == dialect_.newline;
    const std::string_view bare = text.substr(at, end - at);
    if (is_quoted) {
      add_cell(std::string_view(unquoted_).substr(content));
    } else {
      add_cell(is_last ? without_return(bare) : bare);
    }
    if (is_last) {
      next_line_ += std::ranges::count(unquoted_, dialect_.newline);
      return std::min(end + 1, text.size());
    }
    at = end + 1;
  }
}

std::size_t CsvReader::unquote(std::string_view text, std::size_t opening) {
  for (std::size_t at = opening + 1;;) {
    const std::size_t quote = text.find('"', at);
    if (quote == std::string_view::npos) {
      return std::string_view::npos;
    }
    unquoted_ += text.substr(at, quote - at);
    if (!text.substr(quote + 1).starts_with('"')) {
      return quote + 1;
    }
    unquoted_ += '"';
    at = quote + 2;
  }
}

// Python's csv module writes two where a file was opened as text on Windows.
std::string_view CsvReader::without_return(std::string_view cell) const {
  while (dialect_.newline == '\n' && cell.ends_with('\r')) {
    cell.remove_suffix(1);
  }
  return cell;
}

inline void CsvReader::add_cell(std::string_view cell) {
  if (cell_count_ == cells_.size()) {
    grow_cells();
  }
  cells_[cell_count_++] = cell;
}

void CsvReader::grow_cells() {
  constexpr std::size_t kStep = 64;
  static_assert(limit::kCsvColumns % kStep == 0);
  if (cells_.size() == limit::kCsvColumns) {
    refuse("the row has more than " + std::to_string(limit::kCsvColumns) + " cells");
  }
  cells_.resize(cells_.size() + kStep);
}

}  // namespace nccltap::importers
