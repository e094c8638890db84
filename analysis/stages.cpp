#include "analysis/stages.h"

#include <map>
#include <utility>

namespace nccltap::analysis {
namespace {

// A few transfers, as when rank 0 collects results, make no pipeline.
int upstream_of(const RankScan& rank) {
  const bool is_pipelined =
      rank.transfer_launches >= 4 && rank.transfer_launches * 500 >= rank.launches;
  return is_pipelined ? rank.upstream : kNobody;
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
    const int rank = layout.seats[seat].rank;
    for (const auto& [peer, traffic] : study.scan.seats[seat].peers) {
      const int receiver = layout.seat_in(layout.group_of(seat), peer);
      if (receiver != kNobody && traffic.bytes_sent > 0 &&
          stages_[layout.seats[receiver].rank] != stages_[rank]) {
        receivers_[rank].push_back(layout.seats[receiver].rank);
      }
    }
  }
  for (const Group& group : layout.groups) {
    std::map<int, Cohort> by_stage;
    for (const int seat : group.seats) {
      by_stage[stages_[layout.seats[seat].rank]].push_back(layout.seats[seat].member);
    }
    std::vector<Cohort>& cohorts = cohorts_.emplace_back();
    for (auto& [stage, cohort] : by_stage) {
      if (cohort.size() > 1) {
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
