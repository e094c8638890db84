#include "analysis/tables/lateness_map.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

constexpr int kMostGridRows = 256;
constexpr std::int64_t kMostColumns = 128;

// No more than a rank has steps or timed sync points, so that few cells stay empty.
int columns_for(const ScannedJob& job) {
  std::int64_t most = 1;
  for (std::size_t rank = 0; rank < job.layout.ranks.size(); ++rank) {
    const RankScan& scanned = job.scan.ranks[rank];
    std::int64_t sync_points = 0;
    for (const int endpoint : job.layout.ranks[rank].endpoints) {
      sync_points += job.scan.endpoints[endpoint].sync_points;
    }
    sync_points = std::min(sync_points, scanned.placed_launches);
    if (scanned.pattern) {
      constexpr std::int64_t kFewColumns = 16;
      const std::int64_t steps = scanned.launches / scanned.pattern->launches;
      sync_points = std::min(sync_points, std::max(steps, kFewColumns));
    }
    most = std::max(most, sync_points);
  }
  return static_cast<int>(std::min(most, kMostColumns));
}

}  // namespace

LatenessMap::LatenessMap(const ScannedJob& job, const Stages& stages)
    : job_(job),
      stages_(stages),
      columns_(columns_for(job)),
      column_ns_(std::floor(job.clocks.duration_ns() / columns_) + 1),
      runs_(job.layout.endpoints.size()),
      cells_(job.layout.ranks.size() * columns_) {}

void LatenessMap::add(const Match& match) {
  // Without a common clock there is no lateness, and a first use is set-up.
  if (!match.whole || !match.of_all.is_sync_point || !match.of_all.timed ||
      match.of_any.first_use || match.of_any.warming_up ||
      !std::isfinite(job_.clocks.error_in(match.group))) {
    return;
  }
  thread_local std::vector<double> arrivals;
  for (const Stages::PeerSet& peer_set : stages_.peer_sets_of(match.group)) {
    arrivals.clear();
    for (const int member : peer_set) {
      arrivals.push_back(match.members[member].arrival);
    }
    const MedianOfOthers usual(arrivals);
    for (const int member : peer_set) {
      const Entry& entry = match.members[member];
      const double lateness = entry.arrival - usual.without(entry.arrival);
      ColumnSums& run = runs_[entry.endpoint];
      if (entry.arrival < run.from || entry.arrival >= run.from + column_ns_) {
        move_to(entry.endpoint, entry.arrival);
      }
      ++run.count;
      run.sum += entry.traits.polled && lateness < entry.uncertainty ? 0 : lateness;
    }
  }
}

void LatenessMap::move_to(int endpoint, double when) {
  const auto column = static_cast<int>(std::clamp(when / column_ns_, 0.0, columns_ - 1.0));
  if (ColumnSums& run = runs_[endpoint]; column != run.column) {
    flush(endpoint);
    run = {.from = column * column_ns_, .column = column};
  }
}

void LatenessMap::flush(int endpoint) {
  ColumnSums& run = runs_[endpoint];
  const auto rank = static_cast<std::size_t>(job_.layout.endpoints[endpoint].rank);
  Cell& cell = cells_[(rank * columns_) + run.column];
  cell.count += run.count;
  cell.sum += rounded(run.sum);
  run = {};
}

LatenessGrid LatenessMap::grid() {
  const Layout& layout = job_.layout;
  for (int endpoint = 0; endpoint < std::ssize(runs_); ++endpoint) {
    flush(endpoint);
  }
  if (std::ranges::all_of(cells_, [](const Cell& cell) { return cell.count == 0; })) {
    return {};
  }
  const int ranks = std::max(layout.ranks_expected, layout.ranks.back().global + 1);
  LatenessGrid grid{.columns = columns_,
                    .ranks_per_row = (ranks + kMostGridRows - 1) / kMostGridRows,
                    .start_ns = job_.clocks.unix_ns(0),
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
