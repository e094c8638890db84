#include "report/table.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <utility>

#include "report/sentences/wording.h"
#include "report/terminal.h"

namespace nccltap::report {
namespace {

constexpr std::string_view kGap = "  ";
constexpr std::size_t kNarrowestText = 17;

using Line = std::vector<std::string>;
using Widths = std::vector<std::size_t>;

template <typename Number, typename Format>
Cell cell_of(std::optional<Number> number, Format format) {
  return number ? Cell{format(*number), static_cast<double>(*number)} : Cell{};
}

std::vector<Line> text_lines(const Table& table) {
  std::vector<Line> lines(1);
  for (const Column& column : table.columns) {
    lines.front().push_back(column.heading);
  }
  for (const std::vector<Cell>& row : table.rows) {
    Line& line = lines.emplace_back();
    for (const Cell& cell : row) {
      line.push_back(cell.text.empty() ? "-" : printable(cell.text));
    }
  }
  return lines;
}

// Numbers are never cut: the widest text gives way, a character at a time.
void fit_to_page(const std::vector<Column>& columns, Widths& widths) {
  std::size_t total = std::accumulate(widths.begin(), widths.end(), kGap.size() * widths.size());
  for (; total > kPageWidth; --total) {
    std::size_t* widest = nullptr;
    for (std::size_t index = 0; index < widths.size(); ++index) {
      const std::size_t to_beat = widest != nullptr ? *widest : kNarrowestText;
      if (columns[index].align == Align::left && widths[index] > to_beat) {
        widest = &widths[index];
      }
    }
    if (widest == nullptr) {
      return;
    }
    --*widest;
  }
}

std::string laid_out(const Line& line, const std::vector<Column>& columns, const Widths& widths) {
  std::string text;
  for (std::size_t index = 0; index < line.size(); ++index) {
    const auto shorten = columns[index].keeps_its_end ? shortened_at_start : shortened;
    const std::string content = shorten(line[index], widths[index]);
    const std::string padding(widths[index] - width_of(content), ' ');
    text += kGap;
    text += columns[index].align == Align::left ? content + padding : padding + content;
  }
  text.erase(text.find_last_not_of(' ') + 1);
  return text + '\n';
}

}  // namespace

void Table::drop_empty_columns() {
  for (auto index = std::ssize(columns) - 1; index >= 0; --index) {
    const auto is_empty = [index](const auto& row) { return row.begin()[index].text.empty(); };
    if (std::ranges::all_of(rows, is_empty)) {
      columns.erase(columns.begin() + index);
      for (std::vector<Cell>& row : rows) {
        row.erase(row.begin() + index);
      }
    }
  }
}

Cell text_cell(std::string text) {
  return {.text = std::move(text)};
}

Cell index_cell(std::optional<std::int64_t> index) {
  return cell_of(index, [](std::int64_t number) { return std::to_string(number); });
}

Cell count_cell(std::optional<std::int64_t> count) {
  return cell_of(count, grouped_digits);
}

Cell number_cell(std::optional<double> number) {
  return cell_of(number, [](double value) {
    return value > 0 && value < 0.01 ? "<0.01" : number_text(value);
  });
}

Cell duration_cell(std::optional<double> nanoseconds) {
  return cell_of(nanoseconds, duration_text);
}

Cell total_cell(std::int64_t nanoseconds) {
  return nanoseconds > 0 ? duration_cell(nanoseconds) : Cell{};
}

Cell bytes_cell(std::optional<std::int64_t> bytes) {
  return cell_of(bytes, bytes_text);
}

Cell share_cell(std::optional<double> share) {
  return cell_of(share, [](double value) {
    return value > 0 && value < 0.001 ? "<0.1%" : percent_text(value);
  });
}

std::string grouped_digits(std::int64_t number) {
  std::string text = std::to_string(number);
  const std::size_t first_digit = number < 0 ? 1 : 0;
  for (std::size_t end = text.size(); end > first_digit + 3; end -= 3) {
    text.insert(end - 3, 1, ',');
  }
  return text;
}

std::string text_of(const Table& table, Palette palette) {
  const std::vector<Line> lines = text_lines(table);
  Widths widths(table.columns.size());
  for (const Line& line : lines) {
    for (std::size_t index = 0; index < line.size(); ++index) {
      widths[index] = std::max(widths[index], width_of(line[index]));
    }
  }
  fit_to_page(table.columns, widths);

  std::string text = palette(Style::heading, paragraph(table.title));
  if (!table.caption.empty()) {
    text += palette(Style::faint, paragraph(table.caption, kGap));
  }
  for (const Line& line : lines) {
    const std::string row = laid_out(line, table.columns, widths);
    text += &line == lines.data() ? palette(Style::faint, row) : row;
  }
  if (table.rows_left_out > 0) {
    const std::string more = grouped_digits(static_cast<std::int64_t>(table.rows_left_out));
    text += paragraph("… and " + more + " more: --rows all shows them.", kGap);
  }
  return text;
}

}  // namespace nccltap::report
