#include "analysis/hang_origins.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "analysis/arithmetic.h"

namespace nccltap::analysis {
namespace {

using Edges = std::vector<std::vector<int>>;

// For each node, the one from which a breadth-first search reached it: itself for a start, and
// kNobody if it was not reached.
std::vector<int> search(const Edges& edges, std::span<const int> starts) {
  std::vector<int> came_from(edges.size(), kNobody);
  std::vector<int> queue(starts.begin(), starts.end());
  for (const int start : starts) {
    came_from[start] = start;
  }
  for (std::size_t next = 0; next < queue.size(); ++next) {
    for (const int to : edges[queue[next]]) {
      if (came_from[to] == kNobody) {
        came_from[to] = queue[next];
        queue.push_back(to);
      }
    }
  }
  return came_from;
}

// Ranks point to the operations that they wait in, and operations to the ranks that are absent.
// Nodes are the ranks, and then the blockages.
class WaitGraph {
 public:
  WaitGraph(const Study& study, const Standstill& standstill)
      : study_(study),
        standstill_(standstill),
        ranks_(static_cast<int>(study.layout.ranks.size())),
        forward_(ranks_ + standstill.blockages().size()),
        backward_(forward_.size()) {
    for (int rank = 0; rank < ranks_; ++rank) {
      for (const int blockage : standstill.waits_of(rank)) {
        link(rank, ranks_ + blockage);
      }
    }
    for (int node = ranks_; node < std::ssize(forward_); ++node) {
      const Blockage& blockage = blockage_at(node);
      for (const int absent : blockage.absent) {
        link(node, blockage.attendees[absent].rank);
      }
      // One that is merely queued on all who called it has no waiter, and so nobody to blame.
      if (blockage.stalled &&
          (!blockage.waiters.empty() || blockage.overtaken || blockage.abandoned)) {
        roots_.push_back(node);
      }
    }
  }

  HangOrigins trace() && {
    const std::vector<int> reached = search(forward_, roots_);
    std::vector<int> nodes;
    for (int node = ranks_; node < std::ssize(forward_); ++node) {
      if (reached[node] != kNobody) {
        nodes.push_back(node);
      }
    }
    std::ranges::stable_sort(nodes, std::greater{},
                             [&](int node) { return seniority_of(blockage_at(node)); });
    for (const int node : nodes) {
      take_origins(blockage_at(node), false);
      if (forward_[node].empty()) {
        found_.dead_ends.push_back(&blockage_at(node));
        explained_.push_back(node);
      }
    }
    for (const int root : roots_) {
      const std::vector<int>& waiters = blockage_at(root).waiters;
      found_.stuck.insert(found_.stuck.end(), waiters.begin(), waiters.end());
    }
    sort_unique(found_.stuck);
    find_deadlocks(nodes);
    if (roots_.empty()) {
      take_queued();
    }
    return std::move(found_);
  }

 private:
  [[nodiscard]] const Blockage& blockage_at(int node) const {
    return standstill_.blockages()[node - ranks_];
  }

  void link(int from, int to) {
    forward_[from].push_back(to);
    backward_[to].push_back(from);
  }

  // `idle_only` leaves out ranks that have anything unfinished.
  bool take_origins(const Blockage& blockage, bool idle_only) {
    bool any = false;
    for (const int absent : blockage.absent) {
      const Attendee& attendee = blockage.attendees[absent];
      const bool is_idle = study_.scan.ranks[attendee.rank].open_calls.empty();
      if (!forward_[attendee.rank].empty() || (idle_only && !is_idle)) {
        continue;
      }
      any = true;
      if (!is_origin_[attendee.rank]) {
        is_origin_[attendee.rank] = true;
        found_.origins.push_back({.attendee = attendee, .blockage = &blockage});
        explained_.push_back(attendee.rank);
      }
    }
    return any;
  }

  void take_queued() {
    for (const Blockage& blockage : standstill_.blockages()) {
      if (blockage.stalled) {
        found_.dead_ends.push_back(&blockage);
      }
    }
    std::ranges::stable_sort(found_.dead_ends, std::greater{},
                             [](const Blockage* blockage) { return seniority_of(*blockage); });
  }

  // Whatever leads to no origin and no dead end leads into a cycle.
  void find_deadlocks(std::span<const int> nodes) {
    std::vector<int> leads_somewhere = search(backward_, explained_);
    for (const int start : nodes) {
      if (leads_somewhere[start] != kNobody) {
        continue;
      }
      std::vector<bool> visited(forward_.size());
      int node = start;
      for (; !visited[node]; node = forward_[node].front()) {
        visited[node] = true;
      }
      add_deadlock(node < ranks_ ? node : forward_[node].front());
      explained_.push_back(node);
      leads_somewhere = search(backward_, explained_);
    }
  }

  void add_deadlock(int member) {
    const std::vector<int> onward = search(forward_, forward_[member]);
    const std::vector<int> back = search(backward_, std::span(&member, 1));
    Deadlock deadlock;
    bool has_other_origin = false;
    for (int rank = 0; rank < ranks_; ++rank) {
      if (onward[rank] == kNobody || back[rank] == kNobody) {
        continue;
      }
      deadlock.ranks.push_back(rank);
      // Receives that were posted early make a cycle of any hang.
      if (const std::optional<int> next = standstill_.next_wait_of(rank)) {
        has_other_origin = take_origins(blockage_at(ranks_ + *next), true) || has_other_origin;
      }
    }
    if (has_other_origin) {
      return;
    }
    int node = member;
    do {
      const int blockage = onward[node];
      node = onward[blockage] == blockage ? member : onward[blockage];
      deadlock.cycle.insert(deadlock.cycle.begin(), node);
      deadlock.waits.insert(deadlock.waits.begin(), &blockage_at(blockage));
    } while (node != member);
    found_.deadlocks.push_back(std::move(deadlock));
  }

  const Study& study_;
  const Standstill& standstill_;
  int ranks_;
  Edges forward_;
  Edges backward_;
  std::vector<int> roots_;
  std::vector<bool> is_origin_ = std::vector<bool>(ranks_);
  // The nodes at which waiting ends.
  std::vector<int> explained_;
  HangOrigins found_;
};

}  // namespace

HangOrigins find_hang_origins(const Study& study, const Standstill& standstill) {
  return WaitGraph(study, standstill).trace();
}

}  // namespace nccltap::analysis
