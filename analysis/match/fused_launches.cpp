#include "analysis/match/fused_launches.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <utility>

namespace nccltap::analysis {
namespace {

void wait_for_last_peer(std::span<FusedLaunches::Part> parts) {
  double met = std::numeric_limits<double>::lowest();
  double error = 0;
  std::optional<Latecomer> awaited;
  for (const FusedLaunches::Part& part : parts) {
    if (const double until = part.entry.arrival + part.division.wait;
        part.division.wait > 0 && until > met) {
      met = until;
      awaited = part.awaited;
    }
    error = std::max(error, part.division.error);
  }
  for (FusedLaunches::Part& part : parts) {
    const double wait = std::max(std::min(met, part.entry.end) - part.entry.arrival, 0.0);
    part.division = {.wait = wait, .transfer = part.entry.length() - wait, .error = error};
    part.awaited = awaited;
  }
}

}  // namespace

void FusedLaunches::row_read(int source, const Row& row, const RowContext& context) {
  Source& own = sources_[source];
  const Entry* const launch = context.launch;
  if (launch != nullptr && launch->traits.fused && launch->traits.timed && row.kind == Kind::p2p) {
    own.open.push_back({.first_row = own.rows, .rows = row.launch_ops.value_or(1)});
  }
  ++own.rows;
}

void FusedLaunches::entries_made(int source, std::span<const Entry> entries) {
  Source& own = sources_[source];
  const auto for_each_in_a_launch = [&](const auto& visit) {
    auto launch = own.open.begin();
    for (const Entry& entry : entries) {
      // An all-to-all's entry follows those of its rows.
      while (launch != own.open.begin() &&
             (launch == own.open.end() || launch->first_row > entry.first_row)) {
        --launch;
      }
      while (launch != own.open.end() && launch->first_row + launch->rows <= entry.first_row) {
        ++launch;
      }
      if (launch != own.open.end() && launch->first_row <= entry.first_row) {
        visit(entry, *launch);
      }
    }
  };
  for_each_in_a_launch([](const Entry& entry, Launch& launch) {
    launch.is_dropped = launch.is_dropped || !holds(entry);
  });
  for_each_in_a_launch([&](const Entry& entry, const Launch& launch) {
    if (!launch.is_dropped) {
      own.held.push_back({.row = entry.first_row});
    }
  });
  own.parts.resize(own.held.size());
}

void FusedLaunches::batch_read(int source, std::int64_t settled_rows) {
  sources_[source].settled = settled_rows;
}

void FusedLaunches::matched(const Match& match, const std::optional<Split>& split) {
  if (!match.of_any.fused) {
    return;
  }
  for (const Entry& member : match.members) {
    if (!holds(member)) {
      continue;
    }
    Source& own = sources_[job_.layout.ranks[job_.layout.endpoints[member.endpoint].rank].source];
    const auto held = std::ranges::lower_bound(own.held, member.first_row, {}, &HeldRow::row);
    if (held == own.held.end() || held->row != member.first_row) {
      continue;
    }
    held->state = split ? State::split : State::unsplit;
    if (split) {
      own.parts[held - own.held.begin()] = {
          .entry = member,
          .division = {.wait = split->wait_of(member), .error = split->error()},
          .last_endpoint = split->certain_last_endpoint(),
          .awaited = split->awaited_by(member)};
    }
  }
}

void FusedLaunches::Source::settle(const Consumer& consumer) {
  std::size_t next = 0;
  std::size_t kept = 0;
  std::size_t kept_launches = 0;
  for (const Launch& launch : open) {
    const std::size_t first = next;
    int split = 0;
    bool is_hopeless = launch.is_dropped;
    for (; next < held.size() && held[next].row < launch.first_row + launch.rows; ++next) {
      split += held[next].state == State::split ? 1 : 0;
      is_hopeless = is_hopeless || held[next].state == State::unsplit;
    }
    // Until then it may turn out to be an all-to-all.
    const bool is_read = launch.first_row + launch.rows <= settled;
    if (is_hopeless || (is_read && std::cmp_not_equal(next - first, launch.rows))) {
      continue;
    }
    if (is_read && split == launch.rows) {
      const std::span whole = std::span(parts).subspan(first, next - first);
      wait_for_last_peer(whole);
      std::ranges::for_each(whole, std::cref(consumer));
      continue;
    }
    open[kept_launches++] = launch;
    for (std::size_t index = first; index < next; ++index, ++kept) {
      held[kept] = held[index];
      parts[kept] = parts[index];
    }
  }
  open.resize(kept_launches);
  held.resize(kept);
  parts.resize(kept);
}

void FusedLaunches::round_ended(const Consumer& consumer) {
  for (Source& source : sources_) {
    source.settle(consumer);
  }
}

std::int64_t FusedLaunches::settled_rows(int source) const {
  const Source& own = sources_[source];
  return own.open.empty() ? own.settled : std::min(own.settled, own.open.front().first_row);
}

}  // namespace nccltap::analysis
