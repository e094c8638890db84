#include "analysis/run/stages.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace nccltap::analysis {
namespace {

// By global rank, since a rank without a file is a stage too.
using Neighbours = std::map<int, std::set<int>>;

// Transfers outside the steps, as when weights are scattered, make no pipeline. Nor do all-to-alls.
bool is_pipelined(const RankScan& rank, const EndpointScan& endpoint) {
  const bool in_steps =
      rank.pattern ? rank.pattern->sends_or_receives : rank.transfer_launches * 10 >= rank.launches;
  return in_steps && rank.transfer_launches >= 4 &&
         endpoint.all_to_alls.calls * 2 < endpoint.launches;
}

Neighbours neighbours_in(const ScannedJob& job) {
  const Layout& layout = job.layout;
  Neighbours neighbours;
  for (int endpoint = 0; endpoint < std::ssize(layout.endpoints); ++endpoint) {
    const EndpointScan& scanned = job.scan.endpoints[endpoint];
    if (!is_pipelined(job.scan.ranks[layout.endpoints[endpoint].rank], scanned)) {
      continue;
    }
    const int own = layout.global_of_endpoint(endpoint);
    for (const auto& [peer, traffic] : scanned.peers) {
      const int other = layout.global_in(layout.group_of(endpoint), peer).value_or(own);
      if (other != own) {
        neighbours[own].insert(other);
        neighbours[other].insert(own);
      }
    }
  }
  return neighbours;
}

// Each passes data to the next in the order of their ranks, as frameworks arrange it, and the ends
// have fewer calls than the rest. A ring in which all do the same is no pipeline, nor is a star.
bool is_pipeline(const ScannedJob& job, const Neighbours& neighbours,
                 const std::vector<int>& linked) {
  std::set<std::int64_t> calls;
  for (std::size_t index = 0; index < linked.size(); ++index) {
    const std::set<int>& others = neighbours.at(linked[index]);
    if (others.size() > 2 || (index > 0 && !others.contains(linked[index - 1]))) {
      return false;
    }
    const int rank = job.layout.rank_numbered(linked[index]);
    calls.insert(rank == kNobody ? 0 : job.scan.ranks[rank].pattern.value_or(StepPattern{}).calls);
  }
  const bool is_ring = linked.size() > 2 && neighbours.at(linked.front()).size() == 2;
  return !is_ring || calls.size() > 1;
}

// Stages go by the order of ranks, since that of calls misleads where a record begins in mid-step.
std::map<int, int> stages_by_global(const ScannedJob& job) {
  const Neighbours neighbours = neighbours_in(job);
  std::map<int, int> stages;
  for (const auto& [lowest, adjacent] : neighbours) {
    if (!stages.emplace(lowest, 0).second) {
      continue;
    }
    std::vector<int> linked{lowest};
    for (std::size_t index = 0; index < linked.size(); ++index) {
      for (const int other : neighbours.at(linked[index])) {
        if (stages.emplace(other, 0).second) {
          linked.push_back(other);
        }
      }
    }
    std::ranges::sort(linked);
    const bool has_stages = is_pipeline(job, neighbours, linked);
    for (int stage = 0; has_stages && stage < std::ssize(linked); ++stage) {
      stages[linked[stage]] = stage;
    }
  }
  return stages;
}

}  // namespace

Stages::Stages(const ScannedJob& job) {
  const Layout& layout = job.layout;
  std::map<int, int> by_global = stages_by_global(job);
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    const int stage = stages_.emplace_back(by_global[layout.ranks[rank].global]);
    ranks_.resize(std::max(count(), stage + 1));
    ranks_[stage].push_back(rank);
  }
  for (const ProcessGroup& group : layout.groups) {
    std::map<int, PeerSet> by_stage;
    for (const int endpoint : group.endpoints) {
      by_stage[stages_[layout.endpoints[endpoint].rank]].push_back(
          layout.endpoints[endpoint].member);
    }
    std::vector<PeerSet>& peer_sets = peer_sets_.emplace_back();
    for (auto& [stage, peer_set] : by_stage) {
      if (peer_set.size() > 1) {
        peer_sets.push_back(std::move(peer_set));
      }
    }
  }
}

}  // namespace nccltap::analysis
