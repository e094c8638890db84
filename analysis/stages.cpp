#include "analysis/stages.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/disjoint_sets.h"

namespace nccltap::analysis {
namespace {

// A few transfers, as when rank 0 collects results, make no pipeline.
bool is_pipelined(const RankScan& rank) {
  return rank.transfer_launches >= 4 && rank.transfer_launches * 500 >= rank.launches;
}

int upstream_of(const RankScan& rank) {
  return is_pipelined(rank) ? rank.upstream : kNobody;
}

// A record that resumes in the middle of a step shows the wrong order of stages. It is still true
// that two ranks of one pipeline are in different stages, so these groups compare nobody.
std::vector<bool> groups_of_uncertain_stages(const Study& study) {
  const Layout& layout = study.layout;
  std::vector<bool> uncertain(layout.groups.size());
  if (std::ranges::none_of(study.scan.ranks, [](const RankScan& rank) {
        return rank.paused_until_ns && rank.transfer_launches > 0;
      })) {
    return uncertain;
  }
  DisjointSets pipelines(layout.ranks.size());
  for (int seat = 0; seat < std::ssize(layout.seats); ++seat) {
    const int rank = layout.seats[seat].rank;
    for (const auto& [peer, traffic] : study.scan.seats[seat].peers) {
      const int other = layout.seat_in(layout.group_of(seat), peer);
      if (other != kNobody && is_pipelined(study.scan.ranks[rank])) {
        pipelines.join(rank, layout.seats[other].rank);
      }
    }
  }
  for (int group = 0; group < std::ssize(layout.groups); ++group) {
    std::set<int> seen;
    uncertain[group] = std::ranges::any_of(layout.groups[group].seats, [&](int seat) {
      return !seen.insert(pipelines.root_of(layout.seats[seat].rank)).second;
    });
  }
  return uncertain;
}

// How many ranks come before it in its pipeline.
int depth_of(const Scan& scan, int rank) {
  constexpr int kDeepest = 1024;
  int depth = 0;
  for (int before = upstream_of(scan.ranks[rank]); before != kNobody && depth < kDeepest; ++depth) {
    // The stage before has no file, so how deep this one is stays unknown.
    if (before == rank) {
      return kDeepest + rank + depth;
    }
    rank = before;
    before = upstream_of(scan.ranks[rank]);
  }
  return depth;
}

}  // namespace

Stages::Stages(const Study& study)
    : roles_(study.layout.seats.size()), receivers_(study.layout.ranks.size()) {
  const Layout& layout = study.layout;
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    stages_.push_back(depth_of(study.scan, rank));
    std::map<int, int> seen_of_size;
    for (const int seat : layout.ranks[rank].seats) {
      const int size = layout.group_of(seat).size.value_or(0);
      roles_[seat] = {stages_.back(), size, seen_of_size[size]++};
    }
  }
  for (int seat = 0; seat < std::ssize(layout.seats); ++seat) {
    seats_by_role_[roles_[seat]].push_back(seat);
    const int rank = layout.seats[seat].rank;
    for (const auto& [peer, traffic] : study.scan.seats[seat].peers) {
      const int receiver = layout.seat_in(layout.group_of(seat), peer);
      if (receiver != kNobody && traffic.bytes_sent > 0 &&
          stages_[layout.seats[receiver].rank] != stages_[rank]) {
        receivers_[rank].push_back(layout.seats[receiver].rank);
      }
    }
  }
  const std::vector<bool> uncertain = groups_of_uncertain_stages(study);
  for (const Group& group : layout.groups) {
    const bool is_uncertain = uncertain[cohorts_.size()];
    std::map<int, Cohort> by_stage;
    for (const int seat : group.seats) {
      by_stage[stages_[layout.seats[seat].rank]].push_back(layout.seats[seat].member);
    }
    std::vector<Cohort>& cohorts = cohorts_.emplace_back();
    for (auto& [stage, cohort] : by_stage) {
      if (cohort.size() > 1 && !is_uncertain) {
        cohorts.push_back(std::move(cohort));
      }
    }
  }
}

int Stages::counterpart(const Layout& layout, int rank, int like) const {
  for (const int seat : layout.ranks[rank].seats) {
    if (Role(std::get<0>(roles_[like]), std::get<1>(roles_[seat]), std::get<2>(roles_[seat])) ==
        roles_[like]) {
      return seat;
    }
  }
  return kNobody;
}

}  // namespace nccltap::analysis
