#include "analysis/neighbourhoods.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>

#include "analysis/arithmetic.h"
#include "analysis/disjoint_sets.h"

namespace nccltap::analysis {
namespace {

int source_of(const Layout& layout, int seat) {
  return layout.ranks[layout.seats[seat].rank].source;
}

// Those of an average member, for each group.
std::vector<std::int64_t> calls_by_group(const Study& study) {
  std::vector<std::int64_t> calls;
  calls.reserve(study.layout.groups.size());
  for (const Group& group : study.layout.groups) {
    std::int64_t all = 0;
    for (const int seat : group.seats) {
      all += study.scan.seats[seat].ops;
    }
    calls.push_back(all / std::ssize(group.seats));
  }
  return calls;
}

// Joins the members of each communicator, the busiest first, unless that would make too large a
// set. Each set is listed under its lowest source.
std::vector<std::vector<Neighbourhoods::Circle>> close_sets(const Study& study,
                                                            std::size_t most_sources) {
  const Layout& layout = study.layout;
  const std::vector<std::int64_t> calls = calls_by_group(study);
  std::vector<int> groups(calls.size());
  std::iota(groups.begin(), groups.end(), 0);
  std::ranges::stable_sort(groups, std::greater{}, [&](int group) { return calls[group]; });

  DisjointSets sets(layout.sources.size());
  DisjointSets circles(layout.sources.size());
  std::vector<std::size_t> sizes(layout.sources.size(), 1);
  std::vector<int> roots;
  for (const int group : groups) {
    const std::vector<int>& seats = layout.groups[group].seats;
    roots.clear();
    for (const int seat : seats) {
      roots.push_back(sets.root_of(source_of(layout, seat)));
    }
    sort_unique(roots);
    std::size_t together = 0;
    for (const int root : roots) {
      together += sizes[root];
    }
    if (together > most_sources) {
      continue;
    }
    for (const int root : roots) {
      sets.join(roots.front(), root);
    }
    sizes[roots.front()] = together;
    if (calls[group] * 2 >= calls[groups.front()]) {
      for (const int seat : seats) {
        circles.join(source_of(layout, seats.front()), source_of(layout, seat));
      }
    }
  }

  std::vector<Neighbourhoods::Circle> by_circle(layout.sources.size());
  for (int source = 0; source < std::ssize(layout.sources); ++source) {
    by_circle[circles.root_of(source)].push_back(source);
  }
  std::vector<std::vector<Neighbourhoods::Circle>> by_root(layout.sources.size());
  for (Neighbourhoods::Circle& circle : by_circle) {
    if (!circle.empty()) {
      by_root[sets.root_of(circle.front())].push_back(std::move(circle));
    }
  }
  return by_root;
}

}  // namespace

Neighbourhoods::Neighbourhoods(const Study& study, std::size_t most_sources)
    : layout_(study.layout), homes_(layout_.sources.size()) {
  std::size_t in_last = 0;
  for (const std::vector<Circle>& set : close_sets(study, most_sources)) {
    std::size_t size = 0;
    for (const Circle& circle : set) {
      size += circle.size();
    }
    if (circles_.empty() || in_last + size > most_sources) {
      circles_.emplace_back();
      in_last = 0;
    }
    in_last += size;
    for (const Circle& circle : set) {
      circles_.back().push_back(circle);
      for (const int source : circle) {
        homes_[source] = static_cast<int>(circles_.size()) - 1;
      }
    }
  }
}

int Neighbourhoods::home_of(const Group& group) const {
  const int home = homes_[source_of(layout_, group.seats.front())];
  const auto lives_there = [&](int seat) { return homes_[source_of(layout_, seat)] == home; };
  return std::ranges::all_of(group.seats, lives_there) ? home : kNobody;
}

double Neighbourhoods::share_that_waits(const Scan& scan) const {
  const auto has_lost_calls = [&](int seat) {
    const int rank = layout_.seats[seat].rank;
    const Process& process = layout_.process_of(rank);
    return process.dropped > 0 || !process.damage.empty() || scan.ranks[rank].has_gaps;
  };
  double all = 0;
  double waiting = 0;
  for (const Group& group : layout_.groups) {
    const bool waits =
        home_of(group) == kNobody || std::ranges::any_of(group.seats, has_lost_calls);
    for (const int seat : group.seats) {
      all += static_cast<double>(scan.seats[seat].ops);
      waiting += waits ? static_cast<double>(scan.seats[seat].ops) : 0;
    }
  }
  return all > 0 ? waiting / all : 1;
}

}  // namespace nccltap::analysis
