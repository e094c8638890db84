#include "analysis/run/stages.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/numbers/disjoint_sets.h"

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
std::vector<bool> groups_of_uncertain_stages(const ScannedJob& job) {
  const Layout& layout = job.layout;
  std::vector<bool> uncertain(layout.groups.size());
  if (std::ranges::none_of(job.scan.ranks, [](const RankScan& rank) {
        return rank.paused_until_ns && rank.transfer_launches > 0;
      })) {
    return uncertain;
  }
  DisjointSets pipelines(layout.ranks.size());
  for (int endpoint = 0; endpoint < std::ssize(layout.endpoints); ++endpoint) {
    const int rank = layout.endpoints[endpoint].rank;
    for (const auto& [peer, traffic] : job.scan.endpoints[endpoint].peers) {
      const int other = layout.endpoint_in(layout.group_of(endpoint), peer);
      if (other != kNobody && is_pipelined(job.scan.ranks[rank])) {
        pipelines.join(rank, layout.endpoints[other].rank);
      }
    }
  }
  for (int group = 0; group < std::ssize(layout.groups); ++group) {
    std::set<int> seen;
    uncertain[group] = std::ranges::any_of(layout.groups[group].endpoints, [&](int endpoint) {
      return !seen.insert(pipelines.root_of(layout.endpoints[endpoint].rank)).second;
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

Stages::Stages(const ScannedJob& job)
    : roles_(job.layout.endpoints.size()), receivers_(job.layout.ranks.size()) {
  const Layout& layout = job.layout;
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    stages_.push_back(depth_of(job.scan, rank));
    std::map<int, int> seen_of_size;
    for (const int endpoint : layout.ranks[rank].endpoints) {
      const int size = layout.group_of(endpoint).size.value_or(0);
      roles_[endpoint] = {stages_.back(), size, seen_of_size[size]++};
    }
  }
  for (int endpoint = 0; endpoint < std::ssize(layout.endpoints); ++endpoint) {
    endpoints_by_role_[roles_[endpoint]].push_back(endpoint);
    const int rank = layout.endpoints[endpoint].rank;
    for (const auto& [peer, traffic] : job.scan.endpoints[endpoint].peers) {
      const int receiver = layout.endpoint_in(layout.group_of(endpoint), peer);
      if (receiver != kNobody && traffic.bytes_sent > 0 &&
          stages_[layout.endpoints[receiver].rank] != stages_[rank]) {
        receivers_[rank].push_back(layout.endpoints[receiver].rank);
      }
    }
  }
  const std::vector<bool> uncertain = groups_of_uncertain_stages(job);
  for (const ProcessGroup& group : layout.groups) {
    const bool is_uncertain = uncertain[peer_sets_.size()];
    std::map<int, PeerSet> by_stage;
    for (const int endpoint : group.endpoints) {
      by_stage[stages_[layout.endpoints[endpoint].rank]].push_back(
          layout.endpoints[endpoint].member);
    }
    std::vector<PeerSet>& peer_sets = peer_sets_.emplace_back();
    for (auto& [stage, peer_set] : by_stage) {
      if (peer_set.size() > 1 && !is_uncertain) {
        peer_sets.push_back(std::move(peer_set));
      }
    }
  }
}

int Stages::counterpart(const Layout& layout, int rank, int like) const {
  for (const int endpoint : layout.ranks[rank].endpoints) {
    if (StageKey(std::get<0>(roles_[like]), std::get<1>(roles_[endpoint]),
                 std::get<2>(roles_[endpoint])) == roles_[like]) {
      return endpoint;
    }
  }
  return kNobody;
}

}  // namespace nccltap::analysis
