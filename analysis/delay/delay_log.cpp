#include "analysis/delay/delay_log.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "analysis/match/split.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostWindows = 128;
constexpr std::size_t kPausesKept = 6;
constexpr std::array kCauses{Cause::cpu_late, Cause::gpu_busy, Cause::inside_call};
// So that one long pause does not outweigh a thousand chronic delays.
constexpr double kHeaviestLateness = 50e6;

template <typename ValueOf>
MedianOfOthers medians_of(const Stages::PeerSet& peer_set, const ValueOf& value_of) {
  thread_local std::vector<double> values;
  values.resize(peer_set.size());
  std::ranges::transform(peer_set, values.begin(), value_of);
  return MedianOfOthers(values);
}

template <typename Value>
MedianOfOthers medians_of(const Match& match, const Stages::PeerSet& peer_set,
                          Value Entry::*value) {
  return medians_of(peer_set, [&](int member) { return match.members[member].*value; });
}

// Where the time went that made `late` that much later than the others.
Cause cause_of(const Match& match, const Stages::PeerSet& peer_set, const Entry& late,
               double lateness) {
  double in_calls = -late.in_calls;
  double queued = -late.queued;
  for (const int member : peer_set) {
    if (!match.members[member].traits.has_host_times) {
      return Cause::unknown;
    }
    in_calls += match.members[member].in_calls;
    queued += match.members[member].queued;
  }
  const auto others = static_cast<double>(peer_set.size() - 1);
  if (late.in_calls - (in_calls / others) >= lateness / 2) {
    return Cause::inside_call;
  }
  // It was called in time if it then lay on the stream for that much longer than the others'.
  return late.queued - (queued / others) >= lateness / 2 ? Cause::gpu_busy : Cause::cpu_late;
}

// Whether another member went straight on from the previous sync point, and this one soon after.
bool kept_a_queue_waiting(const Entry& last, double least_own) {
  constexpr double kLeastOwn = 50e3;
  constexpr double kMostOfQueued = 0.1;
  return last.own >= kLeastOwn && least_own < kMostOfQueued * last.own &&
         last.own < last.length() && last.needs_everyone() && !last.traits.polled;
}

GroupDelays plan_periods(const ScannedJob& job, const ProcessGroup& group) {
  constexpr std::int64_t kEnoughPeriods = 8;
  constexpr std::int64_t kLeastSyncPointsOfPart = 3;
  const int endpoint = group.endpoints.front();
  const EndpointScan& scanned = job.scan.endpoints[endpoint];
  const RankScan& rank = job.scan.ranks[job.layout.endpoints[endpoint].rank];
  std::int64_t per_step = 0;
  if (rank.marked_steps > 0) {
    per_step = scanned.sync_points / rank.marked_steps;
  } else if (rank.pattern && rank.pattern->launches_on.contains(endpoint)) {
    per_step =
        rounded(rank.pattern->launches_on.at(endpoint) * static_cast<double>(scanned.sync_points) /
                static_cast<double>(std::max<std::int64_t>(scanned.launches, 1)));
  }
  GroupDelays plan{.sync_points_per_period = std::max<std::int64_t>(per_step, 1),
                   .periods_are_steps = per_step > 0,
                   .steps_are_marked = per_step > 0 && rank.marked_steps > 0};
  // A profile of two or three steps can still show a rank that is late all through them.
  if (scanned.sync_points < plan.sync_points_per_period * kEnoughPeriods) {
    const std::int64_t part =
        std::max(scanned.sync_points / (kEnoughPeriods + 1), kLeastSyncPointsOfPart);
    if (part < plan.sync_points_per_period) {
      plan = {.sync_points_per_period = part};
    }
  }
  if (per_step == 0) {
    plan.sync_points_per_period = kLeastSyncPointsOfPart;
  }
  return plan;
}

}  // namespace

// One period with an uneven checkpoint must not outweigh all the others.
void EndpointDelays::add_squares(double steps, double distances) {
  constexpr double kPeriods = 8;
  const double squares = steps + distances;
  if (steps == 0) {
    return;
  }
  // The first had no measure to be held to until now.
  if (++periods_with_squares == 2 && usual_squares > kPeriods * squares) {
    const double first_weight = kPeriods * squares / usual_squares;
    squared_steps *= first_weight;
    squared_distances *= first_weight;
    usual_squares = squares;
  }
  const double most = usual_squares > 0 ? kPeriods * usual_squares : squares;
  const double weight = squares > most ? most / squares : 1;
  squared_steps += weight * steps;
  squared_distances += weight * distances;
  usual_squares += ((weight * squares) - usual_squares) / (usual_squares > 0 ? kPeriods : 1);
}

Cause EndpointDelays::main_cause() const {
  const auto* const heaviest = std::ranges::max_element(causes);
  const double all = causes[0] + causes[1] + causes[2];
  return *heaviest > all / 2 ? kCauses[heaviest - causes.begin()] : Cause::unknown;
}

std::size_t EndpointDelays::class_of(double pause) {
  const double doublings = std::log2(std::max(pause / kShortestPause, 1.0));
  return std::min(static_cast<std::size_t>(doublings), kPauseClasses - 1);
}

DelayLog::DelayLog(const ScannedJob& job, const Stages& stages, SlotLog& slots, LatenessMap& map)
    : job_(job),
      stages_(stages),
      slots_(slots),
      map_(map),
      endpoints_(job.layout.endpoints.size()),
      open_(job.layout.endpoints.size()),
      progress_(job.layout.groups.size()) {
  for (const ProcessGroup& group : job.layout.groups) {
    groups_.push_back(plan_periods(job, group));
  }
}

void DelayLog::add(const Match& match) {
  const Entry& first = match.members.front();
  const std::vector<Stages::PeerSet>& peer_sets = stages_.peer_sets_of(match.group);
  if (!match.whole || peer_sets.empty() || !match.of_all.is_sync_point) {
    return;
  }
  GroupProgress& progress = progress_[match.group];
  if (match.of_any.follows_gap) {
    abandon_period(match.group);
  }
  if (first.traits.opens_step && groups_[match.group].periods_are_steps) {
    begin_step(match.group);
  }
  progress.sync_points += progress.started || progress.keeps_step ? 1 : 0;
  ++progress.since_mark;
  // Without a common clock there is no lateness, and a first use is set-up.
  if (!match.of_all.timed || !std::isfinite(job_.clocks.error_in(match.group))) {
    return;
  }
  if (match.of_any.first_use) {
    for (const Stages::PeerSet& peer_set : peer_sets) {
      excuse_lateness(match, peer_set);
    }
  } else {
    const bool own_is_known = progress.started && match.of_all.own_is_known;
    for (const Stages::PeerSet& peer_set : peer_sets) {
      compare(match, peer_set, own_is_known);
    }
    progress.known_sync_points += own_is_known ? 1 : 0;
  }
  if (!std::exchange(progress.started, true)) {
    progress.period_start = first.end;
  }
  progress.latest_end = first.end;
  if (period_is_full(match.group)) {
    end_period(match.group);
  }
}

void DelayLog::finish() {
  for (int group = 0; group < std::ssize(groups_); ++group) {
    // No mark ends the last step. It is taken to be whole if it is as long as the one before.
    const GroupProgress& progress = progress_[group];
    if (progress.last_step > 0 && progress.sync_points >= progress.last_step) {
      end_period(group);
    }
    join_windows(group, joins_of_short(groups_[group].spans));
  }
}

// Lateness is carried within a step, so periods must end where steps do.
void DelayLog::begin_step(int group) {
  GroupProgress& progress = progress_[group];
  if (!std::exchange(progress.keeps_step, true)) {
    progress.sync_points = 0;
  } else if (groups_[group].steps_are_marked) {
    end_period(group);
    ++progress.whole_steps;
    progress.last_step = progress.since_mark;
    progress.longest_step = std::max(progress.longest_step, progress.since_mark);
  }
  progress.since_mark = 0;
}

bool DelayLog::period_is_full(int group) const {
  // The marks may stop while the job goes on. Its steps are then taken to be like the last.
  constexpr std::int64_t kMostGrowth = 4;
  constexpr std::int64_t kStepsToGoBy = 4;
  const GroupProgress& progress = progress_[group];
  const std::int64_t planned = groups_[group].sync_points_per_period;
  if (!groups_[group].steps_are_marked) {
    return progress.sync_points >= planned;
  }
  if (progress.whole_steps < kStepsToGoBy) {
    return progress.sync_points >= kMostGrowth * planned;
  }
  return progress.since_mark >= kMostGrowth * progress.longest_step &&
         progress.sync_points >= progress.last_step;
}

void DelayLog::end_period(int group) {
  GroupProgress& progress = progress_[group];
  if (progress.known_sync_points > 0) {
    log_period(group);
  }
  progress.period_start = progress.latest_end;
  progress.sync_points = 0;
  progress.known_sync_points = 0;
}

void DelayLog::compare(const Match& match, const Stages::PeerSet& peer_set, bool own_is_known) {
  const MedianOfOthers arrivals = medians_of(match, peer_set, &Entry::arrival);
  const bool is_first = progress_[match.group].known_sync_points == 0;
  const auto arrival_at = [&](std::size_t index) { return match.members[peer_set[index]].arrival; };
  const Entry* const last =
      &match.members[peer_set[index_of_greatest(peer_set.size(), arrival_at)]];
  const bool needs_everyone = last->needs_everyone();
  double least_own = last->own;
  double most_own = last->own;
  for (const int member : peer_set) {
    const Entry& entry = match.members[member];
    const double lateness = entry.arrival - arrivals.without(entry.arrival);
    least_own = std::min(least_own, entry.own);
    most_own = std::max(most_own, entry.own);
    if (!match.of_any.warming_up) {
      map_.add(entry.endpoint, entry.arrival,
               entry.traits.polled && lateness < entry.uncertainty ? 0 : lateness);
    }
    if (own_is_known) {
      OpenPeriod& open = open_[entry.endpoint];
      const double step = is_first ? 0 : lateness - open.previous;
      open.own += entry.own;
      open.doubt += entry.doubt;
      open.lateness += lateness;
      open.squared_lateness += lateness * lateness;
      open.squared_steps += step * step;
      open.peak = std::max(open.peak, lateness);
      open.previous = lateness;
      endpoints_[entry.endpoint].handovers.add_sync_point(entry.own, lateness, needs_everyone);
    }
  }
  if (own_is_known && kept_a_queue_waiting(*last, least_own)) {
    ++endpoints_[last->endpoint].times_behind_queue;
  }
  if (slots_.is_needed()) {
    slots_.add_sync_point(match, peer_set, arrivals, medians_of(match, peer_set, &Entry::end));
  }
  const double lateness = last->arrival - arrivals.without(last->arrival);
  weigh_cause(match, peer_set, *last, lateness);
  const double largest = std::max(lateness, own_is_known ? most_own - least_own : 0);
  if (last->traits.warming_up) {
    excuse_lateness(match, peer_set);
  } else if (largest >= EndpointDelays::kShortestPause) {
    note_pauses(match, peer_set, arrivals, own_is_known);
  } else {
    for (const int member : peer_set) {
      open_[match.members[member].endpoint].inherited = 0;
    }
  }
}

// If the operation overlaps compute, the next one will show this lateness again.
void DelayLog::excuse_lateness(const Match& match, const Stages::PeerSet& peer_set) {
  const MedianOfOthers arrivals = medians_of(match, peer_set, &Entry::arrival);
  for (const int member : peer_set) {
    const Entry& entry = match.members[member];
    open_[entry.endpoint].inherited =
        std::max(entry.arrival - arrivals.without(entry.arrival), 0.0);
  }
}

void DelayLog::weigh_cause(const Match& match, const Stages::PeerSet& peer_set, const Entry& last,
                           double lateness) {
  const auto* const cause = std::ranges::find(kCauses, cause_of(match, peer_set, last, lateness));
  if (cause != kCauses.end()) {
    const double weight = std::min(lateness, kHeaviestLateness);
    endpoints_[last.endpoint].causes[cause - kCauses.begin()] += weight * weight;
  }
}

void DelayLog::note_pauses(const Match& match, const Stages::PeerSet& peer_set,
                           const MedianOfOthers& arrivals, bool own_is_known) {
  const MedianOfOthers owns = medians_of(match, peer_set, &Entry::own);
  const MedianOfOthers doubts = medians_of(match, peer_set, &Entry::doubt);
  const MedianOfOthers uncertainties = medians_of(match, peer_set, &Entry::uncertainty);
  // All left the previous sync point together, so any lateness is their own, timed or not.
  const bool direct = match.of_all.follows_sync_point;
  for (const int member : peer_set) {
    const Entry& entry = match.members[member];
    const double lateness = entry.arrival - arrivals.without(entry.arrival) - entry.uncertainty -
                            uncertainties.without(entry.uncertainty);
    double excess = direct ? lateness - job_.clocks.error_in(match.group) : 0;
    if (own_is_known) {
      const double doubt = 2 * std::abs(entry.doubt - doubts.without(entry.doubt));
      excess = entry.own - owns.without(entry.own) - doubt;
    }
    const double inherited = std::max(lateness - std::max(excess, 0.0), 0.0);
    if (LateArrival& longest = endpoints_[entry.endpoint].longest_inherited;
        inherited > longest.length) {
      longest = {.length = inherited, .when = entry.arrival - inherited};
    }
    const bool hidden = lateness < excess / 2;
    const double own = hidden ? excess : std::min(lateness, excess);
    // Lateness that it brought to an overlapped operation is still there at the next.
    const double carried = std::exchange(open_[entry.endpoint].inherited, inherited);
    if (own - carried >= EndpointDelays::kShortestPause) {
      keep_pause(entry.endpoint,
                 {.length = own,
                  .when = entry.arrival - own,
                  .usual_own = own_is_known ? owns.without(entry.own) : 0,
                  .seq = entry.seq,
                  .op = entry.arguments.op(),
                  .cause = hidden ? Cause::unknown : cause_of(match, peer_set, entry, own),
                  .hidden = hidden});
    }
  }
}

void DelayLog::keep_pause(int endpoint, const LateArrival& pause) {
  std::vector<LateArrival>& pauses = endpoints_[endpoint].pauses;
  ++endpoints_[endpoint].pause_counts[EndpointDelays::class_of(pause.length)];
  if (pauses.size() < kPausesKept || pause.length > pauses.back().length) {
    pauses.resize(std::min(pauses.size(), kPausesKept - 1));
    pauses.push_back(pause);
    std::ranges::sort(pauses, std::greater{}, &LateArrival::length);
  }
}

// The length of a gap would make any delay in the period look small.
void DelayLog::abandon_period(int group) {
  GroupProgress& progress = progress_[group];
  progress = {.whole_steps = progress.whole_steps,
              .last_step = progress.last_step,
              .longest_step = progress.longest_step,
              .window = progress.window};
  for (const int endpoint : job_.layout.groups[group].endpoints) {
    open_[endpoint] = {};
  }
}

void DelayLog::log_period(int group) {
  const GroupProgress& progress = progress_[group];
  // The squares of what is left of the set-up would outweigh all later ones.
  const bool is_first = groups_[group].spans.empty();
  const double length = std::max(progress.latest_end - progress.period_start, 1.0);
  open_window(group).append({.length = length, .periods = 1});
  for (const Stages::PeerSet& peer_set : stages_.peer_sets_of(group)) {
    log_peer_set(group, peer_set, is_first);
  }
}

void DelayLog::log_peer_set(int group, const Stages::PeerSet& peer_set, bool is_first) {
  const std::vector<int>& endpoints = job_.layout.groups[group].endpoints;
  std::vector<WindowSpan>& spans = groups_[group].spans;
  const auto sync_points = static_cast<double>(progress_[group].known_sync_points);
  const std::size_t windows_to_come = std::min<std::size_t>(
      job_.scan.endpoints[endpoints.front()].sync_points / groups_[group].sync_points_per_period,
      kMostWindows);
  const MedianOfOthers owns =
      medians_of(peer_set, [&](int member) { return open_[endpoints[member]].own; });
  const MedianOfOthers doubts =
      medians_of(peer_set, [&](int member) { return open_[endpoints[member]].doubt; });
  const auto own_at = [&](std::size_t index) { return open_[endpoints[peer_set[index]]].own; };
  const OpenPeriod& slowest =
      open_[endpoints[peer_set[index_of_greatest(peer_set.size(), own_at)]]];
  // The median stands for the others: one that is quick by chance has waited that much longer.
  const double part = 1 / static_cast<double>(peer_set.size());
  spans.back().own += (part * slowest.own) + ((1 - part) * owns.without(slowest.own));
  spans.back().repeated_wait += (1 - part) * (slowest.lateness - slowest.peak);
  for (const int member : peer_set) {
    OpenPeriod& open = open_[endpoints[member]];
    EndpointDelays& endpoint = endpoints_[endpoints[member]];
    // A timer that is descheduled more than the others' must not make its rank look slow.
    const double doubt = 2 * std::abs(open.doubt - doubts.without(open.doubt));
    const double seen = open.own - owns.without(open.own);
    const double excess = std::copysign(std::max(std::abs(seen) - doubt, 0.0), seen);
    endpoint.windows.reserve(windows_to_come);
    endpoint.windows.resize(spans.size());
    endpoint.windows.back().append({.excess = static_cast<float>(excess),
                                    .excess_if_slower = static_cast<float>(std::max(seen, 0.0)),
                                    .lateness = static_cast<float>(open.lateness - (seen - excess)),
                                    .peak = static_cast<float>(open.peak)});
    if (!is_first) {
      endpoint.add_squares(open.squared_steps,
                           open.squared_lateness - (open.lateness * open.lateness / sync_points));
    }
    endpoint.handovers.end_period();
    open = {.inherited = open.inherited};
  }
}

WindowSpan& DelayLog::open_window(int group) {
  const GroupProgress& progress = progress_[group];
  std::vector<WindowSpan>& spans = groups_[group].spans;
  const auto needs_new = [&] {
    return spans.empty() || spans.back().periods >= progress.window.periods ||
           spans.back().length >= progress.window.length;
  };
  if (spans.size() == kMostWindows && needs_new()) {
    make_room(group);
  }
  if (needs_new()) {
    spans.push_back({.start = progress.period_start});
  }
  return spans.back();
}

void DelayLog::make_room(int group) {
  const std::vector<WindowSpan>& spans = groups_[group].spans;
  WindowSize& size = progress_[group].window;
  join_windows(group, joins_of_short(spans));
  if (spans.size() > kMostWindows * 3 / 4) {
    join_windows(group, joins_of_pairs(spans.size()));
    size.periods *= 2;
  }
  // Much longer periods may follow, and must not end up in too few windows.
  size.length = 2 * usual_length_of(spans);
}

void DelayLog::join_windows(int group, const WindowJoins& joins) {
  if (joins.size() == groups_[group].spans.size()) {
    return;
  }
  apply_joins(groups_[group].spans, joins);
  for (const int endpoint : job_.layout.groups[group].endpoints) {
    // A member that is alone in its stage has none.
    if (!endpoints_[endpoint].windows.empty()) {
      apply_joins(endpoints_[endpoint].windows, joins);
    }
  }
}

}  // namespace nccltap::analysis
