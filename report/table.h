#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/palette.h"

// A table as people read it, which the text and the HTML report each lay out in their own way.
namespace nccltap::report {

// Empty where the value is unknown.
struct Cell {
  std::string text;
  // What it sorts by, if not by its text.
  std::optional<double> value;
};

enum class Align : std::uint8_t { left, right };

struct Column {
  std::string heading;
  Align align = Align::right;
  // Where a text is too wide, its start gives way.
  bool keeps_its_end = false;
};

struct Table {
  // A word, for links.
  std::string id;
  std::string title;
  std::string caption;
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;
  // Rows beyond the limit that it was made with.
  std::size_t rows_left_out = 0;

  void drop_empty_columns();
};

[[nodiscard]] Cell text_cell(std::string text);
// An identifier, such as a rank: no thousands separators.
[[nodiscard]] Cell index_cell(std::optional<std::int64_t> index);
[[nodiscard]] Cell count_cell(std::optional<std::int64_t> count);
[[nodiscard]] Cell number_cell(std::optional<double> number);
[[nodiscard]] Cell duration_cell(std::optional<double> nanoseconds);
// A sum over no measurement is unknown, not zero.
[[nodiscard]] Cell total_cell(std::int64_t nanoseconds);
[[nodiscard]] Cell bytes_cell(std::optional<std::int64_t> bytes);
[[nodiscard]] Cell share_cell(std::optional<double> share);

// "1,234,567".
[[nodiscard]] std::string grouped_digits(std::int64_t number);

// Title, caption and rows, within the page's width where text columns can give way.
[[nodiscard]] std::string text_of(const Table& table, Palette palette = {});

}  // namespace nccltap::report
