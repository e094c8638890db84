#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "analysis/result.h"
#include "report/table.h"

namespace nccltap::report {

// The tables that have something to say, in reading order. Each keeps its most telling rows.
[[nodiscard]] std::vector<Table> tables_of(const analysis::Result& result, std::size_t most_rows);

// The items that get a row. Notes in the table how many do not.
template <typename Item>
[[nodiscard]] std::span<const Item> leading(const std::vector<Item>& items, std::size_t most_rows,
                                            Table& table) {
  const std::size_t shown = std::min(items.size(), most_rows);
  table.rows_left_out = items.size() - shown;
  return std::span(items).first(shown);
}

}  // namespace nccltap::report
