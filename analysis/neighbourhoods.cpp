#include "analysis/neighbourhoods.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>

#include "analysis/arithmetic.h"
#include "analysis/disjoint_sets.h"

namespace nccltap::analysis {
namespace {

int source_of(const Layout& layout, int seat) {
  return layout.ranks[layout.seats[seat].rank].source;
}

// By the calls of an average member.
std::vector<int> busiest_groups_first(const Study& study) {
  std::vector<std::int64_t> calls;
  calls.reserve(study.layout.groups.size());
  for (const Group& group : study.layout.groups) {
    std::int64_t all = 0;
    for (const int seat : group.seats) {
      all += study.scan.seats[seat].ops;
    }
    calls.push_back(all / std::ssize(group.seats));
  }
  std::vector<int> groups(calls.size());
  std::iota(groups.begin(), groups.end(), 0);
  std::ranges::stable_sort(groups, std::greater{}, [&](int group) { return calls[group]; });
  return groups;
}

// Joins the members of each communicator, unless that would make too large a set. Each set is
// listed under its lowest source.
std::vector<std::vector<int>> close_sets(const Study& study, std::size_t most_sources) {
  const Layout& layout = study.layout;
  DisjointSets sets(layout.sources.size());
  std::vector<std::size_t> sizes(layout.sources.size(), 1);
  std::vector<int> roots;
  for (const int group : busiest_groups_first(study)) {
    roots.clear();
    for (const int seat : layout.groups[group].seats) {
      roots.push_back(sets.root_of(source_of(layout, seat)));
    }
    sort_unique(roots);
    std::size_t together = 0;
    for (const int root : roots) {
      together += sizes[root];
    }
    if (together <= most_sources) {
      for (const int root : roots) {
        sets.join(roots.front(), root);
      }
      sizes[roots.front()] = together;
    }
  }
  std::vector<std::vector<int>> by_root(layout.sources.size());
  for (int source = 0; source < std::ssize(layout.sources); ++source) {
    by_root[sets.root_of(source)].push_back(source);
  }
  return by_root;
}

}  // namespace

Neighbourhoods::Neighbourhoods(const Study& study, std::size_t most_sources)
    : layout_(study.layout), homes_(layout_.sources.size()) {
  for (const std::vector<int>& set : close_sets(study, most_sources)) {
    if (sources_.empty() || sources_.back().size() + set.size() > most_sources) {
      sources_.emplace_back();
    }
    for (const int source : set) {
      sources_.back().push_back(source);
      homes_[source] = static_cast<int>(sources_.size()) - 1;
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
    return layout_.process_of(rank).dropped > 0 || scan.ranks[rank].has_gaps;
  };
  double all = 0;
  double waiting = 0;
  for (const Group& group : layout_.groups) {
    const bool waits = home_of(group) == kNobody || std::ranges::any_of(group.seats, has_lost_calls);
    for (const int seat : group.seats) {
      all += static_cast<double>(scan.seats[seat].ops);
      waiting += waits ? static_cast<double>(scan.seats[seat].ops) : 0;
    }
  }
  return all > 0 ? waiting / all : 1;
}

}  // namespace nccltap::analysis
