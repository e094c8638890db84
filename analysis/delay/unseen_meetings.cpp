#include "analysis/delay/unseen_meetings.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "analysis/delay/thresholds.h"

namespace nccltap::analysis::delay {
namespace {

// Of a step. Ranks that did not meet hardly ever come this close, step after step.
constexpr double kOneMoment = 0.005;

// A collective that its step has once. Of a frequent one, some launch is near any moment.
struct Landmark {
  Op op = Op::other;
  double arrival = 0;
  // Since the last end of an earlier launch.
  double gap = 0;
  int launch = 0;
  int place = 0;

  auto operator<=>(const Landmark&) const = default;
};

double gap_before(std::span<const Launch> launches, int index, double within) {
  const double arrival = launches[index].arrival;
  double last = kUnseen;
  for (int back = 1; back <= std::min(index, kFurthestJoin); ++back) {
    const double end = launches[index - back].end;
    last = end <= arrival + within ? std::max(last, end) : last;
  }
  return std::max(arrival - std::max(last, launches[index - 1].arrival), 0.0);
}

std::vector<Landmark> landmarks_of(const Timeline& timeline, double within) {
  std::vector<Landmark> landmarks;
  for (const RankStep& step : timeline.steps) {
    std::map<std::pair<Op, int>, std::vector<int>> alike;
    for (int index = step.first; step.is_whole && index < step.first + step.count; ++index) {
      alike[{timeline.launches[index].op, timeline.launches[index].group}].push_back(index);
    }
    for (const auto& [call, indices] : alike) {
      const int index = indices.front();
      if (const Launch& launch = timeline.launches[index];
          indices.size() == 1 && !launch.is_transfer && !launch.is_after_break) {
        landmarks.push_back({launch.op, launch.arrival,
                             gap_before(timeline.launches, index, within), index,
                             step.place + index - step.first});
      }
    }
  }
  std::ranges::sort(landmarks);
  return landmarks;
}

// Of the same operation, or null.
const Landmark* nearest_to(const Landmark& other, std::span<const Landmark> all) {
  const std::span<const Landmark> own = std::ranges::equal_range(all, other.op, {}, &Landmark::op);
  auto next = std::ranges::lower_bound(own, other.arrival, {}, &Landmark::arrival);
  if (next != own.begin() && (next == own.end() || other.arrival - std::prev(next)->arrival <
                                                       next->arrival - other.arrival)) {
    --next;
  }
  return next == own.end() ? nullptr : &*next;
}

// Empty unless most of the ranks go on at one moment, and none sooner.
UnseenMeeting meeting_before(const Landmark& landmark, std::span<const int> ranks,
                             std::span<const std::vector<Landmark>> landmarks, const KeptRun& run) {
  std::vector<const Landmark*> each;
  for (const int rank : ranks) {
    if (each.emplace_back(nearest_to(landmark, landmarks[rank])) == nullptr) {
      return {};
    }
  }
  const double moment = std::ranges::min(each, {}, &Landmark::arrival)->arrival;
  const double work = std::ranges::min(each, {}, &Landmark::gap)->gap;
  UnseenMeeting meeting;
  for (std::size_t index = 0; index < ranks.size(); ++index) {
    const std::vector<Launch>& launches = run.timelines[ranks[index]].launches;
    int launch = each[index]->launch;
    if (each[index]->arrival <= moment + (kOneMoment * run.sample.usual_length) &&
        !launches[launch].follows_unseen_meeting) {
      meeting.released.push_back({ranks[index], launch, each[index]->gap - work});
      continue;
    }
    while (launch > 0 && launches[launch].end > moment) {
      --launch;
    }
    meeting.passed.push_back({ranks[index], launch});
  }
  return meeting.released.size() > meeting.passed.size() ? meeting : UnseenMeeting{};
}

void add_meetings_of(std::span<const int> ranks, std::span<const std::vector<Landmark>> landmarks,
                     KeptRun& run) {
  std::map<int, std::vector<UnseenMeeting>> by_place;
  for (const Landmark& landmark : landmarks[ranks.front()]) {
    by_place[landmark.place].push_back(meeting_before(landmark, ranks, landmarks, run));
  }
  const auto has_long_wait = [&](const UnseenMeeting& meeting) {
    return std::ranges::any_of(meeting.released, [&](const UnseenMeeting::Member& member) {
      return member.waited >= kLeastShare * run.sample.usual_length;
    });
  };
  for (auto& [place, meetings] : by_place) {
    if (2 * std::ranges::count_if(meetings, has_long_wait) <= std::ssize(meetings)) {
      continue;
    }
    for (UnseenMeeting& meeting : meetings) {
      for (const auto& [rank, index, waited] : meeting.released) {
        Launch& launch = run.timelines[rank].launches[index];
        if (!launch.follows_unseen_meeting) {
          launch.follows_unseen_meeting = true;
          launch.unseen_wait = static_cast<float>(waited);
          launch.arrival -= waited;
          // A host that had run ahead did not wait.
          const double on_host = launch.called > launch.arrival ? waited : 0;
          launch.called -= on_host;
          launch.returned -= on_host;
        }
      }
      run.unseen_meetings.push_back(std::move(meeting));
    }
  }
}

}  // namespace

void add_unseen_meetings(const Stages& stages, KeptRun& run) {
  std::vector<std::vector<Landmark>> landmarks(run.timelines.size());
  std::ranges::transform(run.timelines, landmarks.begin(), [&](const Timeline& timeline) {
    return landmarks_of(timeline, kOneMoment * run.sample.usual_length);
  });
  std::vector<int> everyone(run.timelines.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  add_meetings_of(everyone, landmarks, run);
  for (int stage = 0; stage < stages.count(); ++stage) {
    if (stages.ranks_in(stage).size() > 1) {
      add_meetings_of(stages.ranks_in(stage), landmarks, run);
    }
  }
}

}  // namespace nccltap::analysis::delay
