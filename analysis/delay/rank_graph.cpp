#include "analysis/delay/rank_graph.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <deque>
#include <map>
#include <utility>

#include "analysis/delay/thresholds.h"

namespace nccltap::analysis::delay {
namespace {

// Something that the host asked of the GPU.
struct Request {
  double time = 0;
  // For a join: when the compute stream got there.
  double reached = 0;
  Point point = Point::call;
  int launch = 0;
  int step = 0;
};

// A point of the compute stream.
struct ComputePoint {
  Reached reached;
  // When the host asked for it.
  double requested = kUnseen;
  // When it may have been reached, since its time is uncertain.
  double earliest = kUnseen;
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
    const Launch& launch = timeline_.launches[request.launch];
    const LaunchWaits waits =
        launch.waits == kNobody ? LaunchWaits{} : timeline_.waits[launch.waits];
    const RankStep& step = timeline_.steps[request.step];
    state_.requested = request.time;
    state_.uncertainty = launch.uncertainty;
    state_.step = request.step;
    state_.place = step.place == kNobody ? kNobody : step.place + request.launch - step.first;
    advance_host(request.point == Point::sync_call ? waits.sync_start : request.time,
                 request.point);
    if (request.point == Point::sync_call) {
      // A host that waits for an older point of the stream has not seen its tail.
      const Reached awaited = passed_by(waits.sync_end);
      state_.host = add(Point::sync, waits.sync_end, awaited, state_.host);
      advance_compute(state_.host);
    } else if (request.point == Point::fork_call) {
      state_.fork = advance_compute(add(Point::fork, waits.fork, tail_by(waits.fork), state_.host));
    } else if (request.point == Point::call) {
      run(request.launch, waits);
    } else {
      if (waits.join != kUnseen) {
        advance_compute(add(Point::join, waits.join, tail_by(waits.join), state_.host));
      }
      join(launch);
    }
  }

  void run(int index, const LaunchWaits& waits) {
    Launch& launch = timeline_.launches[index];
    const Reached called = state_.host;
    if (launch.returned != kUnseen) {
      state_.host = add(Point::returned, launch.returned, called, called);
    }
    Reached& stream = state_.streams[launch.stream];
    Reached ready = std::exchange(state_.fork, {});
    if (ready.node == 0) {
      ready = launch.joined_by == JoinedBy::order ? tail_by(launch.arrival)
                                                  : compute_at(launch.arrival);
    }
    const bool holds_queue =
        timeline_.has_one_queue && launch.waits != kNobody && launch.joined_by != JoinedBy::order;
    const Reached fork = ready;
    if (holds_queue) {
      ready = later_of(nodes_, ready, compute_at(launch.arrival));
    }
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
      arrival = add_node(nodes_, arrival.time + launch.unseen_wait, arrival, arrival);
    }
    launch.node = arrival.node;
    launch.met = launch.arrival = arrival.time;
    stream = add_node(nodes_, launch.end, arrival, arrival);
    nodes_.back().is_transfer_end = launch.is_transfer;
    communicator = stream;
    if (launch.joined_by == JoinedBy::order) {
      advance_compute(stream);
    } else if (holds_queue &&
               (waits.fork == kUnseen || waits.fork_call >= state_.compute.back().requested)) {
      // Behind an older fork, as of a prefetch, there is compute that is not held.
      hold_compute(index, fork.time, arrival);
    }
  }

  // In one queue, compute cannot pass a launch that has yet to start. So from the fork on, it stood
  // still for the earlier launches that kept this one back.
  void hold_compute(int index, double fork, Reached arrival) {
    const Launch& launch = timeline_.launches[index];
    double since = std::max(fork, launch.called);
    for (int before = std::max(index - kFurthestJoin, 0); before < index; ++before) {
      Launch& earlier = timeline_.launches[before];
      if (earlier.end > since && earlier.end <= arrival.time + launch.uncertainty) {
        const double still = earlier.end - std::max(since, earlier.arrival);
        earlier.exposed = std::max(earlier.exposed, static_cast<float>(still));
        since = earlier.end;
      }
    }
    advance_compute(later_of(nodes_, state_.compute.back().reached, arrival));
  }

  void join(const Launch& launch) {
    advance_compute(later_of(nodes_, state_.compute.back().reached, end_of(launch)));
  }

  // A node whose first predecessor was not seen has no gap that could be compared.
  Reached add(Point point, double time, Reached one, Reached other) {
    const Reached reached = add_node(nodes_, time, one, other);
    if (point > Point::sync && one.node != 0 &&
        other.time > std::max(one.time, state_.idle_until)) {
      timeline_.steps[state_.step].idle += other.time - std::max(one.time, state_.idle_until);
      state_.idle_until = other.time;
    }
    if (one.node != 0 && state_.place != kNobody) {
      timeline_.gaps.push_back({.key = (state_.place * kPoints) + static_cast<int>(point),
                                .length = static_cast<float>(time - std::max(one.time, other.time)),
                                .node = reached.node,
                                .step = state_.step});
    }
    return reached;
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
    if (reached.time >= state_.compute.back().reached.time) {
      const double before = state_.compute.back().reached.time;
      const double drift = before == kUnseen ? 0 : kDrift * (reached.time - before);
      state_.compute.push_back(
          {.reached = reached,
           .requested = state_.requested,
           .earliest = reached.time - kOutOfOrder - state_.uncertainty - drift});
    }
    return reached;
  }

  template <typename Condition>
  [[nodiscard]] Reached latest_point(const Condition& holds) const {
    const auto found = std::find_if(state_.compute.rbegin(), state_.compute.rend(), holds);
    return found == state_.compute.rend() ? Reached{} : found->reached;
  }

  // What the present request follows on the compute stream, which reached it at that time. The
  // host's order says so, unless the times show that the job has a second such stream.
  [[nodiscard]] Reached tail_by(double time) const {
    return latest_point([&](const ComputePoint& point) {
      return point.earliest <=
             time + (point.requested <= state_.requested ? kPolling + state_.uncertainty : 0);
    });
  }

  // The latest point of the compute stream by then.
  [[nodiscard]] Reached compute_at(double time) const {
    return latest_point([&](const ComputePoint& point) { return point.earliest <= time; });
  }

  // The same for the host's times, which never go back.
  Reached passed_by(double time) {
    while (state_.compute.size() > 1 && state_.compute[1].earliest <= time) {
      state_.compute.pop_front();
    }
    return state_.compute.front().reached;
  }

  // Times from different events, or from the host's clock and the GPU's, can disagree this much,
  // and by as much more in a long wait as two quartz clocks drift apart.
  static constexpr double kOutOfOrder = 50e3;
  static constexpr double kDrift = 200e-6;

  // A polled fork or join may be off by this much without its launch's uncertainty showing it.
  static constexpr double kPolling = 3e6;

  // A join's time is kept to a microsecond, which must not put it after the next call.
  static constexpr double kRounding = 2e3;

  // All that a break in the record ends.
  struct State {
    std::vector<Request> pending;
    // Of the request that is being carried out.
    double requested = kUnseen;
    float uncertainty = 0;
    int step = 0;
    int place = kNobody;
    Reached host;
    double idle_until = kUnseen;
    std::deque<ComputePoint> compute{ComputePoint{}};
    Reached fork;
    std::map<std::uint32_t, Reached> streams;
    std::map<int, Reached> communicators;
  };

  Timeline& timeline_;
  std::vector<Node>& nodes_;
  State state_;
};

}  // namespace

std::vector<Node> graph_of(Timeline& timeline) {
  std::vector<Node> nodes{Node{}};
  nodes.reserve(most_nodes_of(timeline));
  // A call, its return and its arrival; and with waits, mostly a fork or a join and its call.
  timeline.gaps.reserve((timeline.launches.size() * 3) + (timeline.waits.size() * 2));
  RankGraph(timeline, nodes).add_all();
  return nodes;
}

}  // namespace nccltap::analysis::delay
