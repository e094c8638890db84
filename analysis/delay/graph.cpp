#include "analysis/delay/graph.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>

#include "analysis/delay/rank_graph.h"
#include "system/parallel.h"

namespace nccltap::analysis::delay {

Graph::Graph(KeptRun& run, int workers) {
  std::size_t most_nodes = 0;
  for (const Timeline& timeline : run.timelines) {
    most_nodes += most_nodes_of(timeline);
  }
  nodes_.reserve(most_nodes);
  std::mutex mutex;
  for_each_index(run.timelines.size(), workers, [&](std::size_t rank, int /*worker*/) {
    const std::vector<Node> own = graph_of(run.timelines[rank]);
    const std::lock_guard lock(mutex);
    add_rank(run.timelines[rank], own);
    ranks_by_end_.try_emplace(static_cast<int>(nodes_.size()), static_cast<int>(rank));
  });
  for (const UnseenMeeting& meeting : run.unseen_meetings) {
    add_unseen_meeting(meeting, run.timelines);
  }
  for (const Meetings& meetings : run.meetings) {
    std::size_t first = 0;
    for (const std::size_t end : meetings.ends) {
      add_meeting(std::span(meetings.members).subspan(first, end - first), run.timelines);
      first = end;
    }
  }
  run.meetings = {};
  put_in_order(run.timelines[run.sample.leader]);
}

void Graph::add_rank(Timeline& timeline, std::span<const Node> own) {
  const int shift = static_cast<int>(nodes_.size()) - 1;
  for (Node node : own.subspan(1)) {
    node.latest += node.latest == 0 ? 0 : shift;
    node.other += node.other == 0 ? 0 : shift;
    nodes_.push_back(node);
  }
  for (Launch& launch : timeline.launches) {
    launch.node += shift;
  }
  for (Gap& gap : timeline.gaps) {
    gap.node += shift;
  }
}

// An end follows all members that had arrived by then: a root or a sender may finish early.
void Graph::add_meeting(std::span<const Meetings::Member> members, std::span<Timeline> timelines) {
  const auto launch_of = [&](const Meetings::Member& member) -> Launch& {
    return timelines[member.rank].launches[member.launch];
  };
  thread_local std::vector<Reached> arrived;
  arrived.clear();
  for (const Meetings::Member& member : members) {
    arrived.push_back({launch_of(member).node, launch_of(member).arrival - member.returned_late});
  }
  std::ranges::sort(arrived, {}, &Reached::time);
  for (std::size_t index = 1; index < arrived.size(); ++index) {
    arrived[index] = later_of(nodes_, arrived[index - 1], arrived[index]);
  }
  for (const Meetings::Member& member : members) {
    Launch& launch = launch_of(member);
    const bool needs_all = needs_all_members(launch.op) || launch.op == Op::all_to_all;
    const auto late = needs_all ? arrived.end()
                                : std::ranges::upper_bound(arrived, launch.end + launch.error, {},
                                                           &Reached::time);
    Reached met = late == arrived.begin() ? arrived.front() : *std::prev(late);
    if (launch.is_matched) {
      met = later_of(nodes_, met, {nodes_[launch.node + 1].latest, launch.met});
    }
    launch.is_matched = true;
    launch.met = met.time;
    Node& end = nodes_[launch.node + 1];
    end.latest = met.node;
    end.slack = static_cast<float>(std::max(met.time - launch.arrival, 0.0));
  }
}

void Graph::add_unseen_meeting(const UnseenMeeting& meeting, std::span<const Timeline> timelines) {
  Reached last;
  for (const auto& [rank, index, waited] : meeting.released) {
    const Launch& launch = timelines[rank].launches[index];
    last = later_of(nodes_, last, {launch.node - 1, launch.arrival - launch.unseen_wait});
  }
  for (const auto& [rank, index, waited] : meeting.passed) {
    last = later_of(nodes_, last, end_of(timelines[rank].launches[index]));
  }
  for (const auto& [rank, index, waited] : meeting.released) {
    nodes_[timelines[rank].launches[index].node] = {.latest = last.node, .other = last.node};
  }
}

// Depth first from the leader's launches. Wrong times can make a cycle, whose last edge is ignored.
void Graph::put_in_order(const Timeline& leader) {
  enum class Visit : std::uint8_t { not_yet, begun, done };
  std::vector<Visit> visits(nodes_.size());
  visits[0] = Visit::done;
  order_.reserve(nodes_.size());
  std::vector<int> stack;
  for (const Launch& launch : leader.launches) {
    for (stack.push_back(launch.node + 1); !stack.empty();) {
      const int index = stack.back();
      const Node& node = nodes_[index];
      if (visits[index] == Visit::not_yet) {
        visits[index] = Visit::begun;
      }
      if (visits[node.other] == Visit::not_yet) {
        stack.push_back(node.other);
      } else if (visits[node.latest] == Visit::not_yet) {
        stack.push_back(node.latest);
      } else {
        stack.pop_back();
        if (std::exchange(visits[index], Visit::done) != Visit::done) {
          order_.push_back(index);
        }
      }
    }
  }
}

int Graph::rank_of(int node) const {
  const auto owner = ranks_by_end_.upper_bound(node);
  return node == 0 || owner == ranks_by_end_.end() ? kNobody : owner->second;
}

std::vector<float> Graph::replay(Changes changes, bool transfers_wait) const {
  std::vector<float> later = std::move(changes);
  if (transfers_wait && std::ranges::all_of(later, [](float change) { return change == 0; })) {
    return later;
  }
  // The order jumps from rank to rank, which the processor cannot foresee.
  constexpr std::size_t kAhead = 48;
  for (std::size_t place = 0; place < order_.size(); ++place) {
    const int ahead = order_[std::min(place + kAhead, order_.size() - 1)];
    __builtin_prefetch(&nodes_[ahead]);
    __builtin_prefetch(&later[ahead]);
    const int index = order_[place];
    const Node& node = nodes_[index];
    const float by_other = later[node.other] - node.slack;
    const bool waits = transfers_wait || !node.is_transfer_end;
    later[index] += waits ? std::max(later[node.latest], by_other) : by_other;
  }
  return later;
}

}  // namespace nccltap::analysis::delay
