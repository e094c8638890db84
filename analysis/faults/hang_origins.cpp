#include "analysis/faults/hang_origins.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "analysis/numbers/arithmetic.h"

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
// Nodes are the ranks, and then the pending operations.
class WaitGraph {
 public:
  WaitGraph(const ScannedJob& job, const FinalState& final_state)
      : job_(job),
        final_state_(final_state),
        ranks_(static_cast<int>(job.layout.ranks.size())),
        forward_(ranks_ + final_state.pending_ops().size()),
        backward_(forward_.size()) {
    for (int rank = 0; rank < ranks_; ++rank) {
      for (const int pending_op : final_state.waits_of(rank)) {
        link(rank, ranks_ + pending_op);
      }
    }
    for (int node = ranks_; node < std::ssize(forward_); ++node) {
      const PendingOp& pending_op = pending_op_at(node);
      for (const int absent : pending_op.absent) {
        link(node, pending_op.participants[absent].rank);
      }
      // One that is merely queued on all who called it has no waiter, and so nobody to blame.
      if (pending_op.stalled &&
          (!pending_op.waiters.empty() || pending_op.overtaken || pending_op.abandoned)) {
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
                             [&](int node) { return seniority_of(pending_op_at(node)); });
    for (const int node : nodes) {
      take_origins(pending_op_at(node), false);
      if (forward_[node].empty()) {
        found_.dead_ends.push_back(&pending_op_at(node));
        explained_.push_back(node);
      }
    }
    for (const int root : roots_) {
      const std::vector<int>& waiters = pending_op_at(root).waiters;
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
  [[nodiscard]] const PendingOp& pending_op_at(int node) const {
    return final_state_.pending_ops()[node - ranks_];
  }

  void link(int from, int to) {
    forward_[from].push_back(to);
    backward_[to].push_back(from);
  }

  // `idle_only` leaves out ranks that have anything unfinished.
  bool take_origins(const PendingOp& pending_op, bool idle_only) {
    bool any = false;
    for (const int absent : pending_op.absent) {
      const Participant& participant = pending_op.participants[absent];
      const bool is_idle = job_.scan.ranks[participant.rank].open_calls.empty();
      if (!forward_[participant.rank].empty() || (idle_only && !is_idle)) {
        continue;
      }
      any = true;
      if (!is_origin_[participant.rank]) {
        is_origin_[participant.rank] = true;
        found_.origins.push_back({.participant = participant, .pending_op = &pending_op});
        explained_.push_back(participant.rank);
      }
    }
    return any;
  }

  void take_queued() {
    for (const PendingOp& pending_op : final_state_.pending_ops()) {
      if (pending_op.stalled) {
        found_.dead_ends.push_back(&pending_op);
      }
    }
    std::ranges::stable_sort(found_.dead_ends, std::greater{},
                             [](const PendingOp* pending_op) { return seniority_of(*pending_op); });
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
      if (const std::optional<int> next = final_state_.next_wait_of(rank)) {
        has_other_origin = take_origins(pending_op_at(ranks_ + *next), true) || has_other_origin;
      }
    }
    if (has_other_origin) {
      return;
    }
    int node = member;
    do {
      const int pending_op = onward[node];
      node = onward[pending_op] == pending_op ? member : onward[pending_op];
      deadlock.cycle.insert(deadlock.cycle.begin(), node);
      deadlock.waits.insert(deadlock.waits.begin(), &pending_op_at(pending_op));
    } while (node != member);
    found_.deadlocks.push_back(std::move(deadlock));
  }

  const ScannedJob& job_;
  const FinalState& final_state_;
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

HangOrigins find_hang_origins(const ScannedJob& job, const FinalState& final_state) {
  return WaitGraph(job, final_state).trace();
}

}  // namespace nccltap::analysis
