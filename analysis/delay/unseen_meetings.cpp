#include "analysis/delay/unseen_meetings.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "analysis/delay/thresholds.h"

namespace nccltap::analysis::delay {
namespace {

// Of a step. Ranks that did not meet hardly ever come this close, all at once.
constexpr double kOneMoment = 0.005;

// The collective that it began then, well after another collective; or kNobody.
int collective_at(const std::vector<Launch>& launches, double time, double within) {
  const auto found = std::ranges::lower_bound(launches, time - within, {}, &Launch::arrival);
  const bool fits = found != launches.end() && found->arrival <= time + within &&
                    !found->is_after_break && !found->is_transfer &&
                    !std::prev(found)->is_transfer && std::prev(found)->end < time - within;
  return fits ? static_cast<int>(found - launches.begin()) : kNobody;
}

}  // namespace

void add_unseen_meetings(KeptRun& run) {
  const double step = run.sample.usual_length;
  Meetings& meetings = run.meetings.front();
  std::vector<Meetings::Member> members;
  std::vector<double> gaps;
  for (const Launch& launch : run.timelines[run.sample.leader].launches) {
    members.clear();
    gaps.clear();
    for (int rank = 0; rank < std::ssize(run.timelines) && rank == std::ssize(members); ++rank) {
      const std::vector<Launch>& launches = run.timelines[rank].launches;
      if (const int index = collective_at(launches, launch.arrival, kOneMoment * step);
          index != kNobody && launches[index].op == launch.op) {
        members.push_back({rank, index});
        gaps.push_back(launches[index].arrival - launches[index - 1].end);
      }
    }
    if (members.size() < run.timelines.size() ||
        std::ranges::max(gaps) - std::ranges::min(gaps) < kLeastShare * step) {
      continue;
    }
    const double least = std::ranges::min(gaps);
    for (const Meetings::Member& member : members) {
      Launch& waiting = run.timelines[member.rank].launches[member.launch];
      const double waited = gaps[member.rank] - least;
      waiting.arrival -= waited;
      waiting.called -= waited;
      waiting.returned -= waited;
      meetings.members.push_back(member);
    }
    meetings.ends.push_back(meetings.members.size());
  }
}

}  // namespace nccltap::analysis::delay
