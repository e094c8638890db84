#include "analysis/delay/inferred_waits.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "analysis/delay/thresholds.h"

namespace nccltap::analysis::delay {
namespace {

// A launch that begins this soon after the previous one on its stream was queued behind it.
constexpr double kQueuedWithin = 20e3;
// "Never" allows for a few wrong times.
constexpr double kExceptions = 0.05;
// Chance alone gives half of the votes, so a majority must be clear.
constexpr double kClearMajority = 0.55;

// Of the work before a launch. Noise seldom makes ranks differ by this much.
constexpr double kClearDifference = 0.2;

// How often one of two figures was the smaller.
struct Vote {
  int all = 0;
  int ayes = 0;

  void add(double one, double other) {
    ++all;
    ayes += std::abs(one) < std::abs(other) ? 1 : 0;
  }
  [[nodiscard]] bool has_majority() const { return 2 * ayes > all; }
  [[nodiscard]] bool is_won() const { return ayes > (kClearMajority * all) + std::sqrt(all) / 2; }
};

// The work before a launch, or its change since the previous step: without a join, and with it.
struct Change {
  double unjoined = 0;
  double joined = 0;
};

// The case for and against compute having waited for the launch so many before a place.
struct JoinEvidence {
  int violations = 0;
  // How often this launch began the moment that one ended, or was queued.
  int prompt = 0;
  double work = 0;
  double latest_work = 0;
  // The truth gives the steadier work. Where all ranks' work varies together, as with the batch,
  // that shows only once the changes on the first rank are taken away.
  Vote steadier_unjoined;
  Vote varies_together;
  Vote steadier_unjoined_beside_first;
  std::map<std::int64_t, Change> of_first_rank;
  // A launch on another stream may only happen to end in time. Ranks then agree on their work
  // without that join, and differ with it.
  Vote alike_unjoined;
  Change first_ranks_work;

  void compare(Change own, bool is_first_rank) {
    first_ranks_work = is_first_rank ? own : first_ranks_work;
    const double unjoined = std::abs(own.unjoined - first_ranks_work.unjoined);
    const double joined = std::abs(own.joined - first_ranks_work.joined);
    if (std::abs(unjoined - joined) > kClearDifference * own.unjoined) {
      alike_unjoined.add(unjoined, joined);
    }
  }

  void vote(Change change, std::int64_t step, bool is_first_rank) {
    steadier_unjoined.add(change.unjoined, change.joined);
    if (is_first_rank) {
      of_first_rank[step] = change;
    } else if (const auto first = of_first_rank.find(step); first != of_first_rank.end()) {
      varies_together.add(change.joined - first->second.joined, change.joined);
      steadier_unjoined_beside_first.add(change.unjoined - first->second.unjoined,
                                         change.joined - first->second.joined);
    }
  }
  [[nodiscard]] bool is_outvoted() const {
    return alike_unjoined.is_won() ||
           (varies_together.has_majority() ? steadier_unjoined_beside_first.has_majority()
                                           : steadier_unjoined.is_won());
  }
};

struct PlaceEvidence {
  int seen = 0;
  int queued = 0;
  // Those at which neither this launch nor the previous one was queued.
  int clear = 0;
  const Timeline* first = nullptr;
  const Timeline* latest = nullptr;
  // By how far back the launch is. The first is for no join.
  std::array<JoinEvidence, kFurthestJoin + 1> joins;

  // Whether compute is never seen to pass that launch.
  [[nodiscard]] bool is_joined(int back) const {
    return joins[back].violations <= kExceptions * seen && !joins[back].is_outvoted();
  }
  // The latest-issued such launch, or 0.
  [[nodiscard]] int latest_join() const {
    for (int back = 1; back <= kFurthestJoin; ++back) {
      if (is_joined(back)) {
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

// It was called before the earlier one ended, and began at that moment.
bool is_prompt(const Launch& launch, const Launch& earlier) {
  return launch.called < earlier.end - kQueuedWithin &&
         std::abs(launch.arrival - earlier.end) < kQueuedWithin + earlier.doubt() + launch.doubt();
}

bool was_queued(std::span<const Launch> launches, int index) {
  const int back = previous_on_stream(launches, index);
  return back > 0 && !launches[index].is_on_default_stream &&
         is_prompt(launches[index], launches[index - back]);
}

bool ends_after(const Launch& earlier, const Launch& launch) {
  return launch.arrival + launch.doubt() + earlier.doubt() + kQueuedWithin < earlier.end;
}

// Whether the launch shows that compute did not wait for the earlier one. Its own stream orders it
// anyway, so there only work after the previous launch shows a wait.
bool passes(const Launch& launch, const Launch& earlier, bool follows_after_work) {
  return earlier.is_on_default_stream || ends_after(earlier, launch) ||
         (earlier.stream == launch.stream && !follows_after_work);
}

void observe(const Timeline& timeline, int index, int before, std::int64_t step,
             PlaceEvidence& place) {
  const std::span<const Launch> launches = timeline.launches;
  const Launch& launch = launches[index];
  const bool is_queued = was_queued(launches, index);
  const bool is_clear = !is_queued && !was_queued(launches, before);
  // A pipeline keeps the pace of its slowest stage, so there steadiness says nothing.
  const bool can_vote =
      is_clear && place.latest == &timeline && !launch.is_transfer && !launches[before].is_transfer;
  const Launch& previous = launches[before];
  const double since_previous =
      launch.arrival - (previous.is_on_default_stream ? previous.end : previous.arrival);
  const double change = since_previous - place.joins[0].latest_work;
  place.first = place.first == nullptr ? &timeline : place.first;
  const int on_stream = previous_on_stream(launches, index);
  for (int back = 0; back <= std::min(index, kFurthestJoin); ++back) {
    const Launch& earlier = launches[index - back];
    JoinEvidence& join = place.joins[back];
    const bool is_violated = passes(launch, earlier, !is_queued && back == on_stream);
    join.prompt += is_queued || is_prompt(launch, earlier) ? 1 : 0;
    join.violations += is_violated ? 1 : 0;
    if (!is_clear) {
      continue;
    }
    const double work =
        back == 0 ? since_previous : std::min(since_previous, launch.arrival - earlier.end);
    if (can_vote && !is_violated && work < since_previous) {
      join.vote({change, work - join.latest_work}, step, place.first == &timeline);
    }
    if (earlier.stream != launch.stream && !is_violated && !launch.is_transfer &&
        !earlier.is_transfer) {
      join.compare({since_previous, work}, place.first == &timeline);
    }
    join.work += work;
    join.latest_work = work;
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
      finish();
    }
    const int back = place.latest_join();
    launch.exposed = 0;
    launch.joined_by = JoinedBy::none;
    // With never any work between the two, its stream waited for that launch, and compute did not.
    if (back > 0 && back <= index && !launch.is_on_default_stream &&
        place.joins[back].prompt >= (1 - kExceptions) * place.seen && place.seen > 0) {
      launch.waits = static_cast<int>(timeline_.waits.size());
      timeline_.waits.push_back({.after = index - back});
      unjoined_[launch.stream].push_back(index);
      return;
    }
    join(index, place);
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
    unjoined_[launch.stream].push_back(index);
  }

  // What the record's end leaves unjoined is taken to be waited for, as at a step's end.
  void finish() {
    std::vector<int> awaited;
    for (const auto& [stream, launches] : std::exchange(unjoined_, {})) {
      awaited.insert(awaited.end(), launches.begin(), launches.end());
    }
    wait_for(awaited, -kUnseen);
    reached_ = kUnseen;
  }

 private:
  // A join that seldom binds shows when it does: the launch comes far later than usual, and
  // about the usual work after that one's end.
  [[nodiscard]] bool was_held_up(int index, int back, const PlaceEvidence& place) const {
    const Launch& launch = timeline_.launches[index];
    const Launch& earlier = timeline_.launches[index - back];
    const double usual = place.joins[0].work / std::max(place.clear, 1);
    const double after = launch.arrival - earlier.end;
    return place.clear > 0 && reached_ != kUnseen && earlier.end - reached_ > 2 * usual &&
           after < 2 * usual && !was_queued(timeline_.launches, index);
  }

  void join(int index, const PlaceEvidence& place) {
    std::vector<Launch>& launches = timeline_.launches;
    std::vector<int> awaited;
    for (int back = 1; back <= std::min(index, kFurthestJoin); ++back) {
      std::deque<int>& stream = unjoined_[launches[index - back].stream];
      const bool is_joined = (place.is_joined(back) || was_held_up(index, back, place)) &&
                             !ends_after(launches[index - back], launches[index]);
      for (; is_joined && !stream.empty() && stream.front() <= index - back; stream.pop_front()) {
        awaited.push_back(stream.front());
      }
    }
    wait_for(awaited, launches[index].arrival);
    launches[index].joins = awaited.empty() ? kNobody : awaited.back();
  }

  // No work is seen before a join, so all comes after it, and the time exposed is a bound.
  void wait_for(std::vector<int>& awaited, double until) {
    std::vector<Launch>& launches = timeline_.launches;
    std::ranges::sort(awaited, {}, [&](int earlier) { return launches[earlier].end; });
    for (const int earlier : awaited) {
      Launch& launch = launches[earlier];
      const double end = std::min(launch.end, until);
      launch.exposed = static_cast<float>(std::max(end - std::max(reached_, launch.arrival), 0.0));
      reached_ = std::max(reached_, end);
    }
  }

  Timeline& timeline_;
  double reached_ = kUnseen;
  // By stream.
  std::map<std::uint32_t, std::deque<int>> unjoined_;
};

// Calls `visit(timeline, step, index, place)` for each launch that has a place and a predecessor.
template <typename Visit>
void for_each_launch(std::span<const Timeline> timelines, std::span<PlaceEvidence> evidence,
                     const Visit& visit) {
  for (const Timeline& timeline : timelines) {
    for (const RankStep& step : timeline.steps) {
      for (int offset = 0; step.place != kNobody && offset < step.count; ++offset) {
        if (!timeline.launches[step.first + offset].is_after_break) {
          visit(timeline, step, step.first + offset, evidence[step.place + offset]);
        }
      }
    }
  }
}

std::vector<PlaceEvidence> gather_evidence(std::span<const Timeline> timelines, int places) {
  std::vector<PlaceEvidence> evidence(places);
  for_each_launch(timelines, evidence,
                  [](const Timeline& timeline, const RankStep&, int index, PlaceEvidence& place) {
                    ++place.seen;
                    place.queued += was_queued(timeline.launches, index) ? 1 : 0;
                  });
  // Work cannot be seen to end at a place that is always queued, so it counts for the next.
  const Launch* passed_over = nullptr;
  int before = 0;
  for_each_launch(
      timelines, evidence,
      [&](const Timeline& timeline, const RankStep& step, int index, PlaceEvidence& place) {
        before = passed_over == &timeline.launches[index - 1] ? before : index - 1;
        observe(timeline, index, before, step.number, place);
        passed_over = place.queued == place.seen ? &timeline.launches[index] : nullptr;
      });
  return evidence;
}

}  // namespace

void infer_waits(std::span<Timeline> timelines, int places) {
  const std::vector<PlaceEvidence> evidence = gather_evidence(timelines, places);
  const PlaceEvidence none;
  for (Timeline& timeline : timelines) {
    HiddenCompute compute(timeline);
    for (const RankStep& step : timeline.steps) {
      for (int offset = 0; offset < step.count; ++offset) {
        compute.add(step.first + offset,
                    step.place == kNobody ? none : evidence[step.place + offset]);
      }
    }
    compute.finish();
  }
}

}  // namespace nccltap::analysis::delay
