#include "analysis/delay/inferred_waits.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace nccltap::analysis {
namespace {

// A prefetch is issued a layer or two ahead, and a layer has a few launches.
constexpr int kFurthestJoin = 8;
// A launch that begins this soon after the previous one on its stream was queued behind it.
constexpr double kQueuedWithin = 20e3;
// "Never" allows for a few wrong times.
constexpr double kExceptions = 0.05;
// Chance alone gives half of the votes, so a majority must be clear.
constexpr double kClearMajority = 0.6;

// The case for and against compute having waited for the launch so many before a place.
struct JoinEvidence {
  int violations = 0;
  // How often this launch began the moment that one ended, or was queued.
  int prompt = 0;
  // Whether the time to this launch is steadier from the previous one's start than from that end.
  int votes = 0;
  int votes_against = 0;
  double work = 0;
  double latest_work = 0;
};

struct PlaceEvidence {
  int seen = 0;
  // Those at which neither this launch nor the previous one was queued.
  int clear = 0;
  const Timeline* latest = nullptr;
  // By how far back the launch is. The first is for no join.
  std::array<JoinEvidence, kFurthestJoin + 1> joins;

  // The latest-issued launch that compute is never seen to pass, or 0.
  [[nodiscard]] int join() const {
    for (int back = 1; back <= kFurthestJoin; ++back) {
      const JoinEvidence& join = joins[back];
      if (join.violations <= kExceptions * seen &&
          join.votes_against <= kClearMajority * join.votes + std::sqrt(join.votes)) {
        return back;
      }
    }
    return 0;
  }
};

// The previous launch on its stream, as how far back that is; or 0.
int previous_on_stream(std::span<const Launch> launches, int index) {
  for (int back = 1; back <= std::min(index, kFurthestJoin); ++back) {
    if (launches[index - back].stream == launches[index].stream) {
      return back;
    }
  }
  return 0;
}

bool was_queued(std::span<const Launch> launches, int index) {
  const int back = previous_on_stream(launches, index);
  const Launch& before = launches[index - back];
  return back > 0 && !before.is_on_default_stream &&
         launches[index].arrival <
             before.end + kQueuedWithin + before.doubt + launches[index].doubt;
}

void observe(const Timeline& timeline, int index, PlaceEvidence& place) {
  const std::span<const Launch> launches = timeline.launches;
  const Launch& launch = launches[index];
  const bool is_queued = was_queued(launches, index);
  const bool is_clear = !is_queued && !was_queued(launches, index - 1);
  // A pipeline keeps the pace of its slowest stage, so there steadiness says nothing.
  const bool can_vote = is_clear && place.latest == &timeline && !launch.is_transfer &&
                        !launches[index - 1].is_transfer;
  const Launch& previous = launches[index - 1];
  const double since_previous =
      launch.arrival - (previous.is_on_default_stream ? previous.end : previous.arrival);
  const double change = std::abs(since_previous - place.joins[0].latest_work);
  const int on_stream = previous_on_stream(launches, index);
  ++place.seen;
  for (int back = 0; back <= std::min(index, kFurthestJoin); ++back) {
    const Launch& earlier = launches[index - back];
    JoinEvidence& join = place.joins[back];
    // Its own stream orders it anyway, so only work after the previous launch shows a wait.
    const bool is_violated =
        earlier.stream == launch.stream || earlier.is_on_default_stream
            ? earlier.is_on_default_stream || is_queued || back != on_stream
            : launch.arrival + launch.doubt + earlier.doubt + kQueuedWithin < earlier.end;
    join.prompt += is_queued || std::abs(launch.arrival - earlier.end) < kQueuedWithin ? 1 : 0;
    join.violations += is_violated ? 1 : 0;
    if (is_clear) {
      const double work =
          back == 0 ? since_previous : std::min(since_previous, launch.arrival - earlier.end);
      join.votes += can_vote ? 1 : 0;
      join.votes_against += can_vote && change < std::abs(work - join.latest_work) ? 1 : 0;
      join.work += work;
      join.latest_work = work;
    }
  }
  place.clear += is_clear ? 1 : 0;
  place.latest = is_clear ? &timeline : place.latest;
}

// Follows the compute stream, which no row shows, through one rank's launches.
class HiddenCompute {
 public:
  explicit HiddenCompute(Timeline& timeline) : timeline_(timeline) { timeline.waits.clear(); }

  void add(int index, const PlaceEvidence& place) {
    Launch& launch = timeline_.launches[index];
    if (launch.is_after_break) {
      reached_ = kUnseen;
      unjoined_ = index;
    }
    const int back = place.join();
    launch.exposed = 0;
    launch.joined_by = JoinedBy::none;
    // With never any work between the two, its stream waited for that launch, and compute did not.
    if (back > 0 && back <= index && !launch.is_on_default_stream &&
        place.joins[back].prompt >= (1 - kExceptions) * place.seen && place.seen > 0) {
      launch.waits = static_cast<int>(timeline_.waits.size());
      timeline_.waits.push_back({.after = index - back});
      return;
    }
    if (back > 0 && index - back >= unjoined_) {
      launch.joins = index - back;
      wait_for(launch.joins, launch.arrival);
    }
    // The job computes on the default stream, so a launch there holds it.
    if (launch.is_on_default_stream) {
      launch.joined_by = JoinedBy::order;
      launch.exposed = static_cast<float>(launch.end - launch.arrival);
      launch.waits = kNobody;
      reached_ = launch.end;
      return;
    }
    // A queued launch hides when it became ready, so it gets the work that is usual there.
    const double work = place.joins[back].work / std::max(place.clear, 1);
    const double fork = was_queued(timeline_.launches, index)
                            ? std::min(std::max(reached_ + work, launch.called), launch.arrival)
                            : launch.arrival;
    launch.waits = static_cast<int>(timeline_.waits.size());
    timeline_.waits.push_back(
        {.fork_call = launch.called, .fork = fork < reached_ ? kUnseen : fork});
    reached_ = std::max(reached_, fork);
  }

  // No work is seen before a join, so all comes after it, and the time exposed is a bound.
  void wait_for(int last, double until) {
    for (; unjoined_ <= last; ++unjoined_) {
      Launch& launch = timeline_.launches[unjoined_];
      const double end = std::min(launch.end, until);
      launch.exposed += static_cast<float>(std::max(end - std::max(reached_, launch.arrival), 0.0));
      reached_ = std::max(reached_, end);
    }
  }

 private:
  Timeline& timeline_;
  double reached_ = kUnseen;
  int unjoined_ = 0;
};

}  // namespace

void infer_waits(std::span<Timeline> timelines, int places) {
  std::vector<PlaceEvidence> evidence(places);
  for (const Timeline& timeline : timelines) {
    for (const RankStep& step : timeline.steps) {
      for (int offset = 0; step.place != kNobody && offset < step.count; ++offset) {
        if (!timeline.launches[step.first + offset].is_after_break) {
          observe(timeline, step.first + offset, evidence[step.place + offset]);
        }
      }
    }
  }
  const PlaceEvidence none;
  for (Timeline& timeline : timelines) {
    HiddenCompute compute(timeline);
    for (const RankStep& step : timeline.steps) {
      for (int offset = 0; offset < step.count; ++offset) {
        compute.add(step.first + offset,
                    step.place == kNobody ? none : evidence[step.place + offset]);
      }
    }
    compute.wait_for(static_cast<int>(timeline.launches.size()) - 1, -kUnseen);
  }
}

}  // namespace nccltap::analysis
