#include "analysis/delay/critical_path.h"

#include <algorithm>
#include <cstddef>

namespace nccltap::analysis::delay {
namespace {

// The launch whose end held up that one's last member. Null where the record does not show one.
const Launch* launch_awaited_by(const Model& model, const Launch& launch) {
  int node = model.graph.latest_before(end_of(launch).node);
  // Wrong times can make a cycle.
  for (std::size_t left = model.graph.size(); node != 0 && left > 0; --left) {
    if (const int rank = model.graph.rank_of(node); rank != kNobody) {
      const std::vector<Launch>& launches = model.timelines()[rank].launches;
      const auto found = std::ranges::lower_bound(launches, node - 1, {}, &Launch::node);
      if (found != launches.end() && end_of(*found).node == node) {
        return found->end <= launch.end ? &*found : nullptr;
      }
    }
    node = model.graph.latest_before(node);
  }
  return nullptr;
}

}  // namespace

int last_rank_of(const Model& model, const Launch& launch) {
  int node = model.graph.latest_before(end_of(launch).node);
  while (node != 0 && model.graph.rank_of(node) == kNobody) {
    node = model.graph.latest_before(node);
  }
  return model.graph.rank_of(node == 0 ? launch.node : node);
}

std::vector<StepView::Leg> critical_path_of(const Model& model, const JobStep& step) {
  const Timeline& leader = model.timelines()[model.sample.leader];
  const Launch* launch = nullptr;
  for (const RankStep& kept : leader.steps) {
    if (Period{step.begin, step.end}.holds(kept.middle())) {
      launch = &leader.launches[kept.first + kept.count - 1];
    }
  }
  std::vector<StepView::Leg> path;
  for (std::size_t left = model.graph.size(); launch != nullptr && left > 0; --left) {
    const int rank = last_rank_of(model, *launch);
    if (path.empty() || path.back().rank != rank) {
      path.push_back({.rank = rank, .until = path.empty() ? step.end : path.back().from});
    }
    launch = launch_awaited_by(model, *launch);
    launch = launch != nullptr && launch->end > step.begin ? launch : nullptr;
    path.back().from = launch != nullptr ? launch->end : step.begin;
  }
  std::ranges::reverse(path);
  return path;
}

}  // namespace nccltap::analysis::delay
