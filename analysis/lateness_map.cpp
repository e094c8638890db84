#include "analysis/lateness_map.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "analysis/arithmetic.h"

namespace nccltap::analysis {
namespace {

constexpr int kMostGridRows = 256;
constexpr std::int64_t kMostColumns = 128;

// No more than a rank has steps or timed meetings, so that few cells stay empty.
int columns_for(const Study& study) {
  std::int64_t most = 1;
  for (std::size_t rank = 0; rank < study.layout.ranks.size(); ++rank) {
    const RankScan& scanned = study.scan.ranks[rank];
    std::int64_t meetings = 0;
    for (const int seat : study.layout.ranks[rank].seats) {
      meetings += study.scan.seats[seat].meetings;
    }
    meetings = std::min(meetings, scanned.placed_launches);
    if (scanned.pattern) {
      constexpr std::int64_t kFewColumns = 16;
      const std::int64_t steps = scanned.launches / scanned.pattern->launches;
      meetings = std::min(meetings, std::max(steps, kFewColumns));
    }
    most = std::max(most, meetings);
  }
  return static_cast<int>(std::min(most, kMostColumns));
}

}  // namespace

LatenessMap::LatenessMap(const Study& study)
    : study_(study),
      columns_(columns_for(study)),
      column_ns_(std::floor(study.clocks.duration_ns() / columns_) + 1),
      runs_(study.layout.seats.size()),
      cells_(study.layout.ranks.size() * columns_) {}

[[gnu::noinline]] void LatenessMap::move_to(int seat, double when) {
  const auto column = static_cast<int>(std::clamp(when / column_ns_, 0.0, columns_ - 1.0));
  if (Run& run = runs_[seat]; column != run.column) {
    flush(seat);
    run = {.from = column * column_ns_, .column = column};
  }
}

void LatenessMap::flush(int seat) {
  Run& run = runs_[seat];
  const auto rank = static_cast<std::size_t>(study_.layout.seats[seat].rank);
  Cell& cell = cells_[(rank * columns_) + run.column];
  cell.count += run.count;
  cell.sum += rounded(run.sum);
  run = {};
}

LatenessGrid LatenessMap::grid() {
  const Layout& layout = study_.layout;
  for (int seat = 0; seat < std::ssize(runs_); ++seat) {
    flush(seat);
  }
  if (std::ranges::all_of(cells_, [](const Cell& cell) { return cell.count == 0; })) {
    return {};
  }
  const int ranks = std::max(layout.ranks_expected, layout.ranks.back().global + 1);
  LatenessGrid grid{.columns = columns_,
                    .ranks_per_row = (ranks + kMostGridRows - 1) / kMostGridRows,
                    .start_ns = study_.clocks.unix_ns(0),
                    .column_ns = rounded(column_ns_)};
  grid.rows = (ranks + grid.ranks_per_row - 1) / grid.ranks_per_row;
  grid.cells.resize(static_cast<std::size_t>(grid.rows) * columns_);
  for (std::size_t index = 0; index < cells_.size(); ++index) {
    if (const Cell& cell = cells_[index]; cell.count > 0) {
      const auto row =
          static_cast<std::size_t>(layout.ranks[index / columns_].global / grid.ranks_per_row);
      const std::int64_t mean = std::max<std::int64_t>(cell.sum / cell.count, 0);
      keep_greatest(grid.cells[(row * columns_) + (index % columns_)], std::optional(mean));
    }
  }
  return grid;
}

}  // namespace nccltap::analysis
