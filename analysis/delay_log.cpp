#include "analysis/delay_log.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "analysis/arithmetic.h"
#include "analysis/split.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostWindows = 128;
constexpr std::size_t kPausesKept = 6;
constexpr std::array kCauses{Cause::cpu_late, Cause::gpu_busy, Cause::inside_call};
// So that one long pause does not outweigh a thousand chronic delays.
constexpr double kHeaviestLateness = 50e6;

template <typename ValueOf>
MedianOfOthers medians_of(const Stages::Cohort& cohort, const ValueOf& value_of) {
  thread_local std::vector<double> values;
  values.resize(cohort.size());
  std::ranges::transform(cohort, values.begin(), value_of);
  return MedianOfOthers(values);
}

template <typename Value>
MedianOfOthers medians_of(const Match& match, const Stages::Cohort& cohort, Value Entry::*value) {
  return medians_of(cohort, [&](int member) { return match.members[member].*value; });
}

// Where the time went that made `late` that much later than the others.
Cause cause_of(const Match& match, const Stages::Cohort& cohort, const Entry& late,
               double lateness) {
  double in_calls = -late.in_calls;
  double queued = -late.queued;
  for (const int member : cohort) {
    if (!match.members[member].traits.has_host_times) {
      return Cause::unknown;
    }
    in_calls += match.members[member].in_calls;
    queued += match.members[member].queued;
  }
  const auto others = static_cast<double>(cohort.size() - 1);
  if (late.in_calls - (in_calls / others) >= lateness / 2) {
    return Cause::inside_call;
  }
  // It was called in time if it then lay on the stream for that much longer than the others'.
  return late.queued - (queued / others) >= lateness / 2 ? Cause::gpu_busy : Cause::cpu_late;
}

// Whether another member went straight on from the previous meeting, and this one soon after.
bool kept_a_queue_waiting(const Entry& last, double least_own) {
  constexpr double kLeastOwn = 50e3;
  constexpr double kMostOfQueued = 0.1;
  return last.own >= kLeastOwn && least_own < kMostOfQueued * last.own &&
         last.own < last.length() && last.needs_everyone() && !last.traits.polled;
}

GroupDelays plan_periods(const Study& study, const Group& group) {
  constexpr std::int64_t kEnoughPeriods = 8;
  constexpr std::int64_t kLeastMeetingsOfPart = 3;
  const int seat = group.seats.front();
  const SeatScan& scanned = study.scan.seats[seat];
  const RankScan& rank = study.scan.ranks[study.layout.seats[seat].rank];
  std::int64_t per_step = 0;
  if (rank.marked_steps > 0) {
    per_step = scanned.meetings / rank.marked_steps;
  } else if (rank.pattern && rank.pattern->launches_on.contains(seat)) {
    per_step = rounded(rank.pattern->launches_on.at(seat) * static_cast<double>(scanned.meetings) /
                       static_cast<double>(std::max<std::int64_t>(scanned.launches, 1)));
  }
  GroupDelays plan{.meetings_per_period = std::max<std::int64_t>(per_step, 1),
                   .periods_are_steps = per_step > 0,
                   .steps_are_marked = per_step > 0 && rank.marked_steps > 0};
  // A profile of two or three steps can still show a rank that is late all through them.
  if (scanned.meetings < plan.meetings_per_period * kEnoughPeriods) {
    const std::int64_t part =
        std::max(scanned.meetings / (kEnoughPeriods + 1), kLeastMeetingsOfPart);
    if (part < plan.meetings_per_period) {
      plan = {.meetings_per_period = part};
    }
  }
  if (per_step == 0) {
    plan.meetings_per_period = kLeastMeetingsOfPart;
  }
  return plan;
}

}  // namespace

// One period with an uneven checkpoint must not outweigh all the others.
void SeatDelays::add_squares(double steps, double distances) {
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

Cause SeatDelays::main_cause() const {
  const auto* const heaviest = std::ranges::max_element(causes);
  const double all = causes[0] + causes[1] + causes[2];
  return *heaviest > all / 2 ? kCauses[heaviest - causes.begin()] : Cause::unknown;
}

std::size_t SeatDelays::class_of(double pause) {
  const double doublings = std::log2(std::max(pause / kShortestPause, 1.0));
  return std::min(static_cast<std::size_t>(doublings), kPauseClasses - 1);
}

DelayLog::DelayLog(const Study& study, const Stages& stages, SlotLog& slots, LatenessMap& map)
    : study_(study),
      stages_(stages),
      slots_(slots),
      map_(map),
      seats_(study.layout.seats.size()),
      open_(study.layout.seats.size()),
      progress_(study.layout.groups.size()) {
  for (const Group& group : study.layout.groups) {
    groups_.push_back(plan_periods(study, group));
  }
}

void DelayLog::add(const Match& match) {
  const Entry& first = match.members.front();
  const std::vector<Stages::Cohort>& cohorts = stages_.cohorts_of(match.group);
  if (!match.whole || cohorts.empty() || !match.of_all.is_meeting) {
    return;
  }
  GroupProgress& progress = progress_[match.group];
  if (match.of_any.follows_gap) [[unlikely]] {
    abandon_period(match.group);
  }
  if (first.traits.opens_step && groups_[match.group].periods_are_steps) {
    begin_step(match.group);
  }
  progress.meetings += progress.started || progress.keeps_step ? 1 : 0;
  ++progress.since_mark;
  // Without a common clock there is no lateness, and a first use is set-up.
  if (!match.of_all.timed || !std::isfinite(study_.clocks.error_in(match.group))) {
    return;
  }
  if (match.of_any.first_use) [[unlikely]] {
    for (const Stages::Cohort& cohort : cohorts) {
      excuse_lateness(match, cohort);
    }
  } else {
    const bool own_is_known = progress.started && match.of_all.own_is_known;
    for (const Stages::Cohort& cohort : cohorts) {
      compare(match, cohort, own_is_known);
    }
    progress.known_meetings += own_is_known ? 1 : 0;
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
    if (progress.last_step > 0 && progress.meetings >= progress.last_step) {
      end_period(group);
    }
    join_windows(group, joins_of_short(groups_[group].stretches));
  }
}

// Lateness is carried within a step, so periods must end where steps do.
void DelayLog::begin_step(int group) {
  GroupProgress& progress = progress_[group];
  if (!std::exchange(progress.keeps_step, true)) {
    progress.meetings = 0;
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
  const std::int64_t planned = groups_[group].meetings_per_period;
  if (!groups_[group].steps_are_marked) {
    return progress.meetings >= planned;
  }
  if (progress.whole_steps < kStepsToGoBy) {
    return progress.meetings >= kMostGrowth * planned;
  }
  return progress.since_mark >= kMostGrowth * progress.longest_step &&
         progress.meetings >= progress.last_step;
}

void DelayLog::end_period(int group) {
  GroupProgress& progress = progress_[group];
  if (progress.known_meetings > 0) {
    log_period(group);
  }
  progress.period_start = progress.latest_end;
  progress.meetings = 0;
  progress.known_meetings = 0;
}

[[gnu::flatten]] void DelayLog::compare(const Match& match, const Stages::Cohort& cohort,
                                        bool own_is_known) {
  const MedianOfOthers arrivals = medians_of(match, cohort, &Entry::arrival);
  const bool is_first = progress_[match.group].known_meetings == 0;
  const auto arrival_at = [&](std::size_t index) { return match.members[cohort[index]].arrival; };
  const Entry* const last = &match.members[cohort[index_of_greatest(cohort.size(), arrival_at)]];
  const bool needs_everyone = last->needs_everyone();
  double least_own = last->own;
  double most_own = last->own;
  for (const int member : cohort) {
    const Entry& entry = match.members[member];
    const double lateness = entry.arrival - arrivals.without(entry.arrival);
    least_own = std::min(least_own, entry.own);
    most_own = std::max(most_own, entry.own);
    if (!match.of_any.warming_up) {
      map_.add(entry.seat, entry.arrival,
               entry.traits.polled && lateness < entry.uncertainty ? 0 : lateness);
    }
    if (own_is_known) {
      OpenPeriod& open = open_[entry.seat];
      const double step = is_first ? 0 : lateness - open.previous;
      open.own += entry.own;
      open.doubt += entry.doubt;
      open.lateness += lateness;
      open.squared_lateness += lateness * lateness;
      open.squared_steps += step * step;
      open.peak = std::max(open.peak, lateness);
      open.previous = lateness;
      seats_[entry.seat].handovers.add_meeting(entry.own, lateness, needs_everyone);
    }
  }
  if (own_is_known && kept_a_queue_waiting(*last, least_own)) {
    ++seats_[last->seat].times_behind_queue;
  }
  if (slots_.is_needed()) {
    slots_.add_meeting(match, cohort, arrivals, medians_of(match, cohort, &Entry::end));
  }
  const double lateness = last->arrival - arrivals.without(last->arrival);
  weigh_cause(match, cohort, *last, lateness);
  const double largest = std::max(lateness, own_is_known ? most_own - least_own : 0);
  if (last->traits.warming_up) {
    excuse_lateness(match, cohort);
  } else if (largest >= SeatDelays::kShortestPause) {
    note_pauses(match, cohort, arrivals, own_is_known);
  } else {
    for (const int member : cohort) {
      open_[match.members[member].seat].inherited = 0;
    }
  }
}

// If the operation overlaps compute, the next one will show this lateness again.
[[gnu::noinline]] void DelayLog::excuse_lateness(const Match& match, const Stages::Cohort& cohort) {
  const MedianOfOthers arrivals = medians_of(match, cohort, &Entry::arrival);
  for (const int member : cohort) {
    const Entry& entry = match.members[member];
    open_[entry.seat].inherited = std::max(entry.arrival - arrivals.without(entry.arrival), 0.0);
  }
}

void DelayLog::weigh_cause(const Match& match, const Stages::Cohort& cohort, const Entry& last,
                           double lateness) {
  const auto* const cause = std::ranges::find(kCauses, cause_of(match, cohort, last, lateness));
  if (cause != kCauses.end()) {
    const double weight = std::min(lateness, kHeaviestLateness);
    seats_[last.seat].causes[cause - kCauses.begin()] += weight * weight;
  }
}

[[gnu::noinline]] void DelayLog::note_pauses(const Match& match, const Stages::Cohort& cohort,
                                             const MedianOfOthers& arrivals, bool own_is_known) {
  const MedianOfOthers owns = medians_of(match, cohort, &Entry::own);
  const MedianOfOthers doubts = medians_of(match, cohort, &Entry::doubt);
  const MedianOfOthers uncertainties = medians_of(match, cohort, &Entry::uncertainty);
  // All left the previous meeting together, so any lateness is their own, timed or not.
  const bool direct = match.of_all.follows_meeting;
  for (const int member : cohort) {
    const Entry& entry = match.members[member];
    const double lateness = entry.arrival - arrivals.without(entry.arrival) - entry.uncertainty -
                            uncertainties.without(entry.uncertainty);
    double excess = direct ? lateness - study_.clocks.error_in(match.group) : 0;
    if (own_is_known) {
      const double doubt = 2 * std::abs(entry.doubt - doubts.without(entry.doubt));
      excess = entry.own - owns.without(entry.own) - doubt;
    }
    const double inherited = std::max(lateness - std::max(excess, 0.0), 0.0);
    if (LateArrival& longest = seats_[entry.seat].longest_inherited; inherited > longest.length) {
      longest = {.length = inherited, .when = entry.arrival - inherited};
    }
    const bool hidden = lateness < excess / 2;
    const double own = hidden ? excess : std::min(lateness, excess);
    // Lateness that it brought to an overlapped operation is still there at the next.
    const double carried = std::exchange(open_[entry.seat].inherited, inherited);
    if (own - carried >= SeatDelays::kShortestPause) {
      keep_pause(entry.seat,
                 {.length = own,
                  .when = entry.arrival - own,
                  .usual_own = own_is_known ? owns.without(entry.own) : 0,
                  .seq = entry.seq,
                  .op = entry.arguments.op(),
                  .cause = hidden ? Cause::unknown : cause_of(match, cohort, entry, own),
                  .hidden = hidden});
    }
  }
}

void DelayLog::keep_pause(int seat, const LateArrival& pause) {
  std::vector<LateArrival>& pauses = seats_[seat].pauses;
  ++seats_[seat].pause_counts[SeatDelays::class_of(pause.length)];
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
  for (const int seat : study_.layout.groups[group].seats) {
    open_[seat] = {};
  }
}

void DelayLog::log_period(int group) {
  const GroupProgress& progress = progress_[group];
  // The squares of what is left of the set-up would outweigh all later ones.
  const bool is_first = groups_[group].stretches.empty();
  const double length = std::max(progress.latest_end - progress.period_start, 1.0);
  open_window(group).append({.length = length, .periods = 1});
  for (const Stages::Cohort& cohort : stages_.cohorts_of(group)) {
    log_cohort(group, cohort, is_first);
  }
}

void DelayLog::log_cohort(int group, const Stages::Cohort& cohort, bool is_first) {
  const std::vector<int>& seats = study_.layout.groups[group].seats;
  std::vector<Stretch>& stretches = groups_[group].stretches;
  const auto meetings = static_cast<double>(progress_[group].known_meetings);
  const std::size_t windows_to_come = std::min<std::size_t>(
      study_.scan.seats[seats.front()].meetings / groups_[group].meetings_per_period, kMostWindows);
  const MedianOfOthers owns =
      medians_of(cohort, [&](int member) { return open_[seats[member]].own; });
  const MedianOfOthers doubts =
      medians_of(cohort, [&](int member) { return open_[seats[member]].doubt; });
  const auto own_at = [&](std::size_t index) { return open_[seats[cohort[index]]].own; };
  const OpenPeriod& slowest = open_[seats[cohort[index_of_greatest(cohort.size(), own_at)]]];
  // The median stands for the others: one that is quick by chance has waited that much longer.
  const double part = 1 / static_cast<double>(cohort.size());
  stretches.back().own += (part * slowest.own) + ((1 - part) * owns.without(slowest.own));
  stretches.back().repeated_wait += (1 - part) * (slowest.lateness - slowest.peak);
  for (const int member : cohort) {
    OpenPeriod& open = open_[seats[member]];
    SeatDelays& seat = seats_[seats[member]];
    // A timer that is descheduled more than the others' must not make its rank look slow.
    const double doubt = 2 * std::abs(open.doubt - doubts.without(open.doubt));
    const double seen = open.own - owns.without(open.own);
    const double excess = std::copysign(std::max(std::abs(seen) - doubt, 0.0), seen);
    seat.windows.reserve(windows_to_come);
    seat.windows.resize(stretches.size());
    seat.windows.back().append({.excess = static_cast<float>(excess),
                                .excess_if_slower = static_cast<float>(std::max(seen, 0.0)),
                                .lateness = static_cast<float>(open.lateness - (seen - excess)),
                                .peak = static_cast<float>(open.peak)});
    if (!is_first) {
      seat.add_squares(open.squared_steps,
                       open.squared_lateness - (open.lateness * open.lateness / meetings));
    }
    seat.handovers.end_period();
    open = {.inherited = open.inherited};
  }
}

Stretch& DelayLog::open_window(int group) {
  const GroupProgress& progress = progress_[group];
  std::vector<Stretch>& stretches = groups_[group].stretches;
  const auto needs_new = [&] {
    return stretches.empty() || stretches.back().periods >= progress.window.periods ||
           stretches.back().length >= progress.window.length;
  };
  if (stretches.size() == kMostWindows && needs_new()) {
    make_room(group);
  }
  if (needs_new()) {
    stretches.push_back({.start = progress.period_start});
  }
  return stretches.back();
}

void DelayLog::make_room(int group) {
  const std::vector<Stretch>& stretches = groups_[group].stretches;
  WindowSize& size = progress_[group].window;
  join_windows(group, joins_of_short(stretches));
  if (stretches.size() > kMostWindows * 3 / 4) {
    join_windows(group, joins_of_pairs(stretches.size()));
    size.periods *= 2;
  }
  // Much longer periods may follow, and must not end up in too few windows.
  size.length = 2 * usual_length_of(stretches);
}

void DelayLog::join_windows(int group, const WindowJoins& joins) {
  if (joins.size() == groups_[group].stretches.size()) {
    return;
  }
  apply_joins(groups_[group].stretches, joins);
  for (const int seat : study_.layout.groups[group].seats) {
    // A member that is alone in its stage has none.
    if (!seats_[seat].windows.empty()) {
      apply_joins(seats_[seat].windows, joins);
    }
  }
}

}  // namespace nccltap::analysis
