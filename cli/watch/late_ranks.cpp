#include "cli/watch/late_ranks.h"

#include <algorithm>
#include <cstddef>
#include <set>
#include <utility>

namespace nccltap::cli {
namespace {

constexpr std::size_t kMostRanks = 8;

std::optional<std::int64_t> mean_of_row(const analysis::LatenessGrid& grid, int row) {
  std::int64_t sum = 0;
  std::int64_t count = 0;
  for (int column = 0; row < grid.rows && column < grid.columns; ++column) {
    if (const std::optional<std::int64_t> cell = grid.cells[(row * grid.columns) + column]) {
      sum += *cell;
      ++count;
    }
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

}  // namespace

std::vector<report::LateRank> late_ranks_of(const analysis::Result& result, std::int64_t span_ns) {
  std::vector<analysis::RankSummary> ranks = result.ranks;
  const double others_time_ns =
      static_cast<double>(span_ns) * static_cast<double>(std::ssize(ranks) - 1);
  std::ranges::stable_sort(ranks, std::greater{}, [](const analysis::RankSummary& rank) {
    return std::pair(rank.caused_wait_ns, rank.times_last);
  });

  std::vector<report::LateRank> late;
  std::set<int> rows_taken;
  for (const analysis::RankSummary& rank : ranks) {
    const auto caused_ns = static_cast<double>(rank.caused_wait_ns.value_or(0));
    const bool was_awaited = rank.caused_wait_ns ? caused_ns > 0 : rank.times_last > 0;
    if (late.size() == kMostRanks || !was_awaited || others_time_ns <= 0) {
      break;
    }
    if (std::ranges::count(late, rank.rank, &report::LateRank::rank) > 0) {
      continue;
    }
    // In a large job a row of the grid covers several ranks, and holds the latest one's lateness.
    const int row = rank.rank / result.lateness.ranks_per_row;
    const bool is_rows_latest = rows_taken.insert(row).second;
    late.push_back(
        {.rank = rank.rank,
         .host = rank.host,
         .lateness_ns = is_rows_latest ? mean_of_row(result.lateness, row) : std::nullopt,
         .times_last = rank.times_last,
         .caused_wait_share = rank.caused_wait_ns
                                  ? std::optional(std::min(caused_ns / others_time_ns, 1.0))
                                  : std::nullopt});
  }
  return late;
}

}  // namespace nccltap::cli
