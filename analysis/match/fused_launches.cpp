#include "analysis/match/fused_launches.h"

#include <algorithm>
#include <iterator>
#include <limits>

namespace nccltap::analysis {
namespace {

void wait_for_last_peer(std::span<FusedLaunches::Part> parts) {
  double met = std::numeric_limits<double>::lowest();
  double error = 0;
  for (const auto& [entry, division, last_endpoint] : parts) {
    met = division.wait > 0 ? std::max(met, entry.arrival + division.wait) : met;
    error = std::max(error, division.error);
  }
  for (auto& [entry, division, last_endpoint] : parts) {
    const double wait = std::max(std::min(met, entry.end) - entry.arrival, 0.0);
    division = {.wait = wait, .transfer = entry.length() - wait, .error = error};
  }
}

}  // namespace

FusedLaunches::Launches::iterator FusedLaunches::Source::find(std::int64_t row) {
  const auto next = open.upper_bound(row);
  if (next == open.begin()) {
    return open.end();
  }
  const auto found = std::prev(next);
  return row < found->first + found->second.rows ? found : open.end();
}

void FusedLaunches::row_read(int source, const Row& row, const RowContext& context) {
  Source& own = sources_[source];
  const Entry* const launch = context.launch;
  if (launch != nullptr && launch->traits.fused && launch->traits.timed && row.kind == Kind::p2p) {
    own.open.emplace_hint(own.open.end(), own.rows, Launch{.rows = row.launch_ops.value_or(1)});
  }
  ++own.rows;
}

void FusedLaunches::entries_made(int source, std::span<const Entry> entries) {
  Source& own = sources_[source];
  if (own.open.empty()) {
    return;
  }
  for (const Entry& entry : entries) {
    const auto found = own.find(entry.first_row);
    if (found == own.open.end()) {
      continue;
    }
    if (holds(entry)) {
      ++found->second.entries;
    } else {
      own.open.erase(found);
    }
  }
}

void FusedLaunches::batch_read(int source, std::int64_t settled_rows) {
  sources_[source].settled = settled_rows;
}

void FusedLaunches::matched(int worker, const Match& match, const std::optional<Split>& split) {
  if (!match.of_any.fused) {
    return;
  }
  for (const Entry& member : match.members) {
    if (!holds(member)) {
      continue;
    }
    Source& own = sources_[job_.layout.ranks[job_.layout.endpoints[member.endpoint].rank].source];
    const auto found = own.find(member.first_row);
    if (found == own.open.end()) {
      continue;
    }
    MatchedRow row{.launch = &found->second};
    if (split) {
      row.part = Part{.entry = member,
                      .division = {.wait = split->wait_of(member), .error = split->error()},
                      .last_endpoint = split->certain_last_endpoint()};
    }
    matched_[worker].push_back(row);
  }
}

void FusedLaunches::round_ended(const Consumer& consumer) {
  for (std::vector<MatchedRow>& rows : matched_) {
    for (const auto& [launch, part] : rows) {
      if (part) {
        launch->parts.push_back(*part);
      } else {
        launch->lacks_a_split = true;
      }
    }
    rows.clear();
  }
  for (Source& source : sources_) {
    for (auto open = source.open.begin(); open != source.open.end();) {
      Launch& launch = open->second;
      // Until then it may turn out to be an all-to-all.
      const bool is_read = open->first + launch.rows <= source.settled;
      const bool is_whole = is_read && std::ssize(launch.parts) == launch.rows;
      if (is_whole) {
        wait_for_last_peer(launch.parts);
        std::ranges::for_each(launch.parts, std::cref(consumer));
      }
      const bool is_hopeless = launch.lacks_a_split || (is_read && launch.entries != launch.rows);
      open = is_whole || is_hopeless ? source.open.erase(open) : std::next(open);
    }
  }
}

std::int64_t FusedLaunches::settled_rows(int source) const {
  const Source& own = sources_[source];
  return own.open.empty() ? own.settled : std::min(own.settled, own.open.begin()->first);
}

}  // namespace nccltap::analysis
