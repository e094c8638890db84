#include "importers/csv/layout.h"

#include <algorithm>
#include <string>

#include "importers/bytes/text.h"
#include "importers/csv/numbers.h"

namespace nccltap::importers {
namespace {

constexpr int kLinesToSearch = 30;
// Other tables have a rank, a host and an id too.
constexpr std::ptrdiff_t kFewestColumns = 6;
constexpr std::array kTelltaleColumns{Column::comm_rank, Column::host_start_ns, Column::gpu_dur_ns,
                                      Column::gpu_share_ns};
constexpr std::array kRequiredColumns{Column::rank,      Column::comm,          Column::comm_rank,
                                      Column::comm_size, Column::kind,          Column::op,
                                      Column::seq,       Column::host_start_ns, Column::status};

std::optional<Column> column_named(std::string_view cell) {
  static const auto known = [] {
    std::array<std::string, kColumnNames.size()> names;
    std::ranges::transform(kColumnNames, names.begin(), folded);
    return names;
  }();
  const auto found = std::ranges::find(known, folded(cell));
  if (found == known.end()) {
    return std::nullopt;
  }
  return static_cast<Column>(found - known.begin());
}

// The quotes themselves stay, since folded() drops them.
std::size_t header_cell_length(std::string_view line, char separator) {
  bool in_quotes = false;
  const auto ends_cell = [&](char letter) {
    in_quotes = in_quotes != (letter == '"');
    return letter == separator && !in_quotes;
  };
  return static_cast<std::size_t>(std::ranges::find_if(line, ends_cell) - line.begin());
}

std::optional<CsvLayout> read_header(std::string_view line, char separator) {
  CsvLayout layout{.dialect = {.separator = separator}};
  layout.positions.fill(CsvLayout::kAbsent);
  for (bool has_more = true; has_more && layout.width < CsvLayout::kAbsent; ++layout.width) {
    const std::size_t length = header_cell_length(line, separator);
    if (const std::optional<Column> column = column_named(line.substr(0, length))) {
      std::uint16_t& position = layout.positions[static_cast<std::size_t>(*column)];
      layout.repeated = position == CsvLayout::kAbsent ? layout.repeated : column;
      position = static_cast<std::uint16_t>(layout.width);
    }
    has_more = length < line.size();
    line.remove_prefix(std::min(length + 1, line.size()));
  }
  const auto is_present = [](std::size_t position) { return position != CsvLayout::kAbsent; };
  const auto has_column = [&](Column column) { return is_present(layout.position_of(column)); };
  const bool is_ours = std::ranges::count_if(layout.positions, is_present) >= kFewestColumns &&
                       std::ranges::any_of(kTelltaleColumns, has_column);
  return is_ours ? std::optional(layout) : std::nullopt;
}

std::optional<CsvLayout> read_header(std::string_view line) {
  for (const char separator : {',', ';', '\t', '|'}) {
    if (std::optional<CsvLayout> layout = read_header(line, separator)) {
      return layout;
    }
  }
  return std::nullopt;
}

// From the first rows' times and bandwidths, split without regard to quotes: a cell that this
// misplaces is unlikely to look like a number.
std::optional<char> find_decimal_mark(std::string_view rows, const CsvLayout& layout) {
  if (layout.dialect.separator == ',') {
    return '.';
  }
  while (rows.find(layout.dialect.newline) != std::string_view::npos) {
    std::string_view row = take_until(rows, layout.dialect.newline);
    for (std::size_t position = 0; !row.empty(); ++position) {
      const std::string_view cell = trimmed(take_until(row, layout.dialect.separator));
      const bool is_numeric = position == layout.position_of(Column::host_start_ns) ||
                              position == layout.position_of(Column::busbw_gbs);
      const std::optional<char> mark = decimal_mark_shown_by(cell);
      if (is_numeric && mark && parse_spelled_real(cell)) {
        return mark;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<CsvLayout> find_csv_layout(std::string_view head) {
  std::string_view rest = head;
  for (int line_number = 1; line_number <= kLinesToSearch && !rest.empty(); ++line_number) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    const bool ends_in_newline =
        consume(rest, "\n") || consume(rest, "\r\n") || consume(rest, "\r\r\n");
    const bool ends_in_return = !ends_in_newline && consume(rest, "\r");
    if (std::optional<CsvLayout> layout = read_header(line)) {
      layout->dialect.newline = ends_in_return ? '\r' : '\n';
      layout->header_bytes = head.size() - rest.size();
      layout->header_lines = line_number;
      layout->decimal_mark = find_decimal_mark(rest, *layout);
      return layout;
    }
  }
  return std::nullopt;
}

void require_usable_columns(const CsvLayout& layout, const std::filesystem::path& file) {
  if (layout.repeated) {
    refuse(file, layout.header_lines,
           "the header names the column " + std::string(name_of(*layout.repeated)) + " twice");
  }
  std::string missing;
  for (const Column column : kRequiredColumns) {
    if (layout.position_of(column) == CsvLayout::kAbsent) {
      missing += missing.empty() ? "" : ", ";
      missing += name_of(column);
    }
  }
  if (!missing.empty()) {
    refuse(file, layout.header_lines,
           "the header lacks " + missing + ", without which calls cannot be matched across ranks");
  }
}

}  // namespace nccltap::importers
