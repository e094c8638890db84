#include "analysis/delay/graph.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <deque>
#include <limits>
#include <map>
#include <utility>

namespace nccltap::analysis::delay {
namespace {

// A node, and when it was reached.
struct Reached {
  int node = 0;
  double time = kUnseen;
};

Reached add_node(std::vector<Node>& nodes, Node node, double time, Reached one, Reached other) {
  if (other.time > one.time) {
    std::swap(one, other);
  }
  node.latest = one.node;
  node.other = other.node == 0 ? one.node : other.node;
  node.slack = other.node == 0 ? 0 : static_cast<float>(one.time - other.time);
  node.gap = one.node == 0 ? 0 : static_cast<float>(time - one.time);
  nodes.push_back(node);
  return {static_cast<int>(nodes.size()) - 1, time};
}

Reached end_of(const Launch& launch) {
  return {launch.node + 1, launch.end};
}

Reached later_of(std::vector<Node>& nodes, Reached one, Reached other) {
  if (one.node == 0 || other.node == 0 || one.node == other.node) {
    return one.node == 0 ? other : one;
  }
  return add_node(nodes, {}, std::max(one.time, other.time), one, other);
}

// Something that the host asked of the GPU.
struct Request {
  double time = 0;
  // For a join: when the compute stream got there.
  double reached = 0;
  Point point = Point::call;
  int launch = 0;
  int step = 0;
};

// Adds one rank's nodes, in the order of its host's requests.
class RankGraph {
 public:
  RankGraph(Timeline& timeline, std::vector<Node>& nodes) : timeline_(timeline), nodes_(nodes) {}

  void add_all() {
    for (int step = 0; step < std::ssize(timeline_.steps); ++step) {
      const RankStep& kept = timeline_.steps[step];
      for (int index = kept.first; index < kept.first + kept.count; ++index) {
        add_launch(index, step);
      }
    }
  }

 private:
  void add_launch(int index, int step) {
    const Launch& launch = timeline_.launches[index];
    if (launch.is_after_break) {
      state_ = {};
    }
    const LaunchWaits waits =
        launch.waits == kNobody ? LaunchWaits{} : timeline_.waits[launch.waits];
    if (launch.joins != kNobody) {
      join(timeline_.launches[launch.joins]);
    }
    const auto request = [&](double time, Point point) {
      std::vector<Request>& pending = state_.pending;
      auto place = std::ranges::upper_bound(pending, time, {}, &Request::time);
      // Of joins that the host made at one moment, the GPU shows the order.
      const auto is_tied = [&](const Request& other) {
        return point == Point::join_call && std::abs(other.time - time) < kRounding;
      };
      while (place != pending.begin() && is_tied(*std::prev(place))) {
        --place;
      }
      while (place != pending.end() && is_tied(*place) && place->reached <= waits.join) {
        ++place;
      }
      pending.insert(place, {time, waits.join, point, index, step});
    };
    // By its end, since it covers the joins that the host made in it.
    if (waits.sync_end != kUnseen) {
      request(std::min(waits.sync_end, launch.called), Point::sync_call);
    }
    if (waits.fork != kUnseen) {
      request(std::min(waits.fork_call, launch.called), Point::fork_call);
    }
    request(launch.called, Point::call);
    for (bool is_called = false; !is_called;) {
      const Request next = state_.pending.front();
      state_.pending.erase(state_.pending.begin());
      is_called = next.point == Point::call;
      carry_out(next);
    }
    if (waits.join_call != kUnseen && launch.joined_by != JoinedBy::order) {
      request(waits.join_call - kRounding, Point::join_call);
    }
  }

  void carry_out(const Request& request) {
    Launch& launch = timeline_.launches[request.launch];
    const LaunchWaits waits =
        launch.waits == kNobody ? LaunchWaits{} : timeline_.waits[launch.waits];
    const RankStep& step = timeline_.steps[request.step];
    label_ = {.step = request.step,
              .place = step.place == kNobody ? kNobody : step.place + request.launch - step.first};
    advance_host(request.point == Point::sync_call ? waits.sync_start : request.time,
                 request.point);
    if (request.point == Point::sync_call) {
      // A host that waits for an older point of the stream has not seen its tail.
      const Reached awaited = passed_by(waits.sync_end);
      state_.host = add(Point::sync, waits.sync_end, awaited, state_.host);
      advance_compute(state_.host);
    } else if (request.point == Point::fork_call) {
      state_.fork =
          advance_compute(add(Point::fork, waits.fork, compute_at(waits.fork), state_.host));
    } else if (request.point == Point::call) {
      run(launch, waits);
    } else {
      if (waits.join != kUnseen) {
        advance_compute(add(Point::join, waits.join, compute_at(waits.join), state_.host));
      }
      join(launch);
    }
  }

  void run(Launch& launch, const LaunchWaits& waits) {
    const Reached called = state_.host;
    if (launch.returned != kUnseen) {
      state_.host = add(Point::returned, launch.returned, called, called);
    }
    Reached& stream = state_.streams[launch.stream];
    Reached ready = std::exchange(state_.fork, {});
    ready = ready.node == 0 ? compute_at(launch.arrival) : ready;
    if (launch.joined_by != JoinedBy::order && stream.time < launch.end) {
      ready = later_of(nodes_, ready, stream);
    }
    if (waits.after != kNobody) {
      ready = later_of(nodes_, ready, end_of(timeline_.launches[waits.after]));
    }
    Reached arrival = add(Point::arrival, launch.arrival, ready,
                          launch.returned <= launch.arrival ? state_.host : called);
    // NCCL runs a communicator's launches in turn, whatever their streams.
    Reached& communicator = state_.communicators[launch.group];
    if (communicator.node != stream.node && communicator.time < launch.end) {
      arrival = later_of(nodes_, arrival, communicator);
    }
    if (launch.follows_unseen_meeting) {
      arrival = add_node(nodes_, {}, arrival.time + launch.unseen_wait, arrival, arrival);
    }
    launch.node = arrival.node;
    launch.met = launch.arrival = arrival.time;
    stream =
        add(launch.is_transfer ? Point::transfer_end : Point::end, launch.end, arrival, arrival);
    communicator = stream;
    if (launch.joined_by == JoinedBy::order) {
      advance_compute(stream);
    }
  }

  void join(const Launch& launch) {
    advance_compute(later_of(nodes_, state_.compute.back(), end_of(launch)));
  }

  // A node whose first predecessor was not seen has no gap that could be compared.
  Reached add(Point point, double time, Reached one, Reached other) {
    Node node = label_;
    node.point = point;
    node.place = one.node == 0 ? kNobody : node.place;
    return add_node(nodes_, node, time, one, other);
  }

  // The host also waits unseen, for room in the GPU's queue or in a copy. So it follows the latest
  // point of the compute stream that was reached before it went on.
  void advance_host(double time, Point point) {
    if (time != kUnseen) {
      time = std::max(time, state_.host.time);
      const Reached passed = passed_by(time);
      state_.host =
          add(point, time, state_.host, passed.time > state_.host.time ? passed : Reached{});
    }
  }

  Reached advance_compute(Reached reached) {
    if (reached.time >= state_.compute.back().time) {
      state_.compute.push_back(reached);
    }
    return reached;
  }

  // The latest point of the compute stream by then.
  [[nodiscard]] Reached compute_at(double time) const {
    for (std::size_t index = state_.compute.size(); index > 0; --index) {
      if (is_reached_by(index - 1, time)) {
        return state_.compute[index - 1];
      }
    }
    return {};
  }

  // The same for the host's times, which never go back.
  Reached passed_by(double time) {
    while (state_.compute.size() > 1 && is_reached_by(1, time)) {
      state_.compute.pop_front();
    }
    return state_.compute.front();
  }

  [[nodiscard]] bool is_reached_by(std::size_t index, double time) const {
    const double reached = state_.compute[index].time;
    const double before = index > 0 ? state_.compute[index - 1].time : kUnseen;
    return reached <= time + kOutOfOrder + (before == kUnseen ? 0 : kDrift * (reached - before));
  }

  // Times from different events, or from the host's clock and the GPU's, can disagree this much,
  // and by as much more in a long wait as two quartz clocks drift apart.
  static constexpr double kOutOfOrder = 50e3;
  static constexpr double kDrift = 200e-6;

  // A join's time is kept to a microsecond, which must not put it after the next call.
  static constexpr double kRounding = 2e3;

  // All that a break in the record ends.
  struct State {
    std::vector<Request> pending;
    Reached host;
    std::deque<Reached> compute{Reached{}};
    Reached fork;
    std::map<std::uint32_t, Reached> streams;
    std::map<int, Reached> communicators;
  };

  Timeline& timeline_;
  std::vector<Node>& nodes_;
  Node label_;
  State state_;
};

}  // namespace

Graph::Graph(KeptRun& run) {
  const auto for_each_meeting = [&](const auto& visit) {
    for (Meetings& meetings : run.meetings) {
      std::size_t first = 0;
      for (const std::size_t end : meetings.ends) {
        visit(std::span(meetings.members).subspan(first, end - first));
        first = end;
      }
    }
  };
  std::size_t most_nodes = 0;
  for (const Timeline& timeline : run.timelines) {
    most_nodes += (timeline.launches.size() * 6) + (timeline.waits.size() * 8);
  }
  nodes_.reserve(most_nodes);
  for (Timeline& timeline : run.timelines) {
    first_nodes_.push_back(static_cast<int>(nodes_.size()));
    RankGraph(timeline, nodes_).add_all();
  }
  first_nodes_.push_back(static_cast<int>(nodes_.size()));
  for (const UnseenMeeting& meeting : run.unseen_meetings) {
    add_unseen_meeting(meeting, run.timelines);
  }
  for_each_meeting(
      [&](std::span<Meetings::Member> members) { add_meeting(members, run.timelines); });
  run.meetings = {};
  put_in_order(run.timelines[run.sample.leader]);
}

// An end follows all members that had arrived by then: a root or a sender may finish early.
void Graph::add_meeting(std::span<Meetings::Member> members, std::span<Timeline> timelines) {
  const auto launch_of = [&](const Meetings::Member& member) -> Launch& {
    return timelines[member.rank].launches[member.launch];
  };
  const auto arrival_of = [&](const Meetings::Member& member) {
    return launch_of(member).arrival - member.returned_late;
  };
  std::ranges::sort(members, {}, arrival_of);
  thread_local std::vector<Reached> arrived;
  arrived.clear();
  for (const Meetings::Member& member : members) {
    arrived.push_back(later_of(nodes_, arrived.empty() ? Reached{} : arrived.back(),
                               {launch_of(member).node, arrival_of(member)}));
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
    end.gap = static_cast<float>(launch.end - met.time);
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

std::vector<float> Graph::replay(const Changes& changes, bool transfers_wait) const {
  std::vector<float> later(nodes_.size());
  if (transfers_wait && std::ranges::all_of(changes, [](float change) { return change == 0; })) {
    return later;
  }
  // The order jumps from rank to rank, which the processor cannot foresee.
  constexpr std::size_t kAhead = 48;
  for (std::size_t place = 0; place < order_.size(); ++place) {
    const int ahead = order_[std::min(place + kAhead, order_.size() - 1)];
    __builtin_prefetch(&nodes_[ahead]);
    __builtin_prefetch(&changes[ahead]);
    __builtin_prefetch(&later[ahead]);
    const int index = order_[place];
    const Node& node = nodes_[index];
    const float by_other = later[node.other] - node.slack;
    const bool waits = transfers_wait || node.point != Point::transfer_end;
    later[index] = (waits ? std::max(later[node.latest], by_other) : by_other) + changes[index];
  }
  return later;
}

}  // namespace nccltap::analysis::delay
