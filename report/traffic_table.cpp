#include "report/traffic_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "report/sentences/wording.h"
#include "report/tables.h"

namespace nccltap::report {
namespace {

using analysis::ByteMatrix;

constexpr int kWidestGrid = 8;

struct Pair {
  int source = 0;
  int destination = 0;
  std::int64_t bytes = 0;
};

std::vector<Pair> pairs_of(const ByteMatrix& matrix) {
  std::vector<Pair> pairs;
  for (const std::int64_t bytes : matrix.bytes) {
    const auto index = static_cast<int>(pairs.size());
    pairs.push_back({index / matrix.side, index % matrix.side, bytes});
  }
  return pairs;
}

Cell ranks_cell(const ByteMatrix& matrix, int index) {
  const int first = index * matrix.ranks_per_cell;
  Cell cell = index_cell(first);
  if (matrix.ranks_per_cell > 1) {
    cell.text += fmt::format("-{}", first + matrix.ranks_per_cell - 1);
  }
  return cell;
}

void fill_grid(const ByteMatrix& matrix, Table& table) {
  table.columns = {{"From"}};
  for (const Pair& pair : pairs_of(matrix)) {
    if (pair.source == 0) {
      table.columns.push_back({"to " + ranks_cell(matrix, pair.destination).text});
    }
    if (pair.destination == 0) {
      table.rows.push_back({ranks_cell(matrix, pair.source)});
    }
    table.rows.back().push_back(pair.bytes > 0 ? bytes_cell(pair.bytes) : index_cell(0));
  }
}

void fill_heaviest_pairs(const ByteMatrix& matrix, std::size_t most_rows, Table& table) {
  table.columns = {{"From"}, {"To"}, {"Bytes"}};
  std::vector<Pair> pairs = pairs_of(matrix);
  std::erase_if(pairs, [](const Pair& pair) { return pair.bytes == 0; });
  std::ranges::stable_sort(pairs, std::greater{}, &Pair::bytes);
  for (const Pair& pair : leading(pairs, most_rows, table)) {
    table.rows.push_back({ranks_cell(matrix, pair.source), ranks_cell(matrix, pair.destination),
                          bytes_cell(pair.bytes)});
  }
}

}  // namespace

Table traffic_table(const ByteMatrix& matrix, std::size_t most_rows) {
  Table table{.id = "traffic",
              .title = "Bytes from rank to rank",
              .caption = "Sends, puts, all-to-all, gather and scatter."};
  if (matrix.unrouted_bytes > 0) {
    table.caption += fmt::format(" Another {} went by routes that the calls do not show.",
                                 bytes_text(matrix.unrouted_bytes));
  }
  if (matrix.side <= kWidestGrid) {
    fill_grid(matrix, table);
  } else {
    fill_heaviest_pairs(matrix, most_rows, table);
  }
  return table;
}

}  // namespace nccltap::report
