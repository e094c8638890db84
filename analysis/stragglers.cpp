#include "analysis/stragglers.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "analysis/arithmetic.h"
#include "analysis/echoes.h"
#include "analysis/naming.h"
#include "analysis/wording.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostStragglerFindings = 8;
constexpr std::size_t kMostIncidentFindings = 8;
constexpr std::size_t kMostPausesTold = 6;

// A scheduler alone can hold a thread for tens of milliseconds. So a shorter pause is an incident
// only where the other ranks had none worth the name.
constexpr double kLeastIncident = 50e6;
constexpr double kLeastIncidentIfQuiet = 15e6;
constexpr double kLeastShareOfStep = 0.25;
constexpr std::uint32_t kMostRivals = 2;

std::string cause_sentence(Cause cause, bool chronic) {
  switch (cause) {
    case Cause::cpu_late:
      return chronic ? " The CPU calls NCCL late." : " The CPU called NCCL late.";
    case Cause::gpu_busy:
      return chronic ? " The CPU calls in time, but the GPU is still busy with earlier work."
                     : " The CPU called in time, but the GPU was still busy with earlier work.";
    case Cause::inside_call:
      return chronic ? " The time is lost on the host, inside the NCCL call."
                     : " The time was lost on the host, inside the NCCL call.";
    default:
      return {};
  }
}

std::string advice_for(Cause cause) {
  switch (cause) {
    case Cause::cpu_late:
      return "Look at the host side of that rank: data loading, garbage collection, logging, CPU "
             "affinity, other processes, or a wait for a slow GPU. A profile of that rank shows "
             "where.";
    case Cause::gpu_busy:
      return "Check that GPU's clocks, temperature and other users with nvidia-smi, and whether "
             "the rank gets more work, such as longer sequences or busier experts.";
    case Cause::inside_call:
      return "Run with NCCL_DEBUG=INFO to see whether it keeps making connections or registering "
             "buffers, and check that host for a starved CPU or a full launch queue.";
    default:
      return "Profile that rank beside one of its peers, and compare their steps.";
  }
}

// The suspects are of one host and cause, the worst first.
Finding describe_stragglers(const Study& study, std::span<const Suspect> suspects, Cause cause,
                            const Result& result) {
  const Layout& layout = study.layout;
  const Suspect& worst = suspects.front();
  const Group& group = layout.group_of(worst.seat);
  Finding finding{.kind = FindingKind::straggler, .cause = cause, .comm = group.id};
  double caused = 0;
  for (const Suspect& suspect : suspects) {
    const RankSummary& rank = result.ranks[layout.seats[suspect.seat].rank];
    finding.ranks.push_back(rank.rank);
    caused += static_cast<double>(rank.caused_wait_ns.value_or(0));
    finding.parties.push_back({.role = "late",
                               .ranks = {rank.rank},
                               .detail = "by " + percent_text(share_of(suspect)) +
                                         " of the time on " +
                                         comm_text(layout, layout.group_of(suspect.seat))});
  }
  sort_unique(finding.ranks);

  const std::string amount =
      worst.period_is_step
          ? duration_text(worst.delay) + " of each " + duration_text(worst.period) + " step"
          : duration_text(worst.delay) + " in every " + duration_text(worst.period);
  finding.summary =
      capitalised(who_text(layout, finding.ranks)) +
      agree(finding.ranks, " slows the job: it loses ", " slow the job: they lose up to ") +
      amount + " (" + percent_text(share_of(worst)) + ") against " +
      agree(finding.ranks, "its", "their") + " peers on " + comm_text(layout, group);
  if (worst.from && worst.until) {
    finding.time_ns = study.clocks.unix_ns(*worst.from);
    finding.summary += ", from " + duration_text(*worst.from) + " to " +
                       duration_text(*worst.until) + " into the run";
  }
  finding.summary += '.' + cause_sentence(cause, true);
  finding.advice = advice_for(cause);
  finding.measures = {
      {"delay_ns", worst.delay},
      {"period_ns", worst.period},
      {"delay_share", share_of(worst)},
      {worst.sampled ? "timed_operations" : "periods", static_cast<double>(worst.observations)}};
  if (caused > 0) {
    finding.measures.push_back({"caused_wait_ns", caused});
  }
  return finding;
}

struct SeenPause {
  LateArrival pause;
  int seat = 0;
};

// How many pauses the group's other members had that were at least about that long.
std::uint32_t rivals_of(const Layout& layout, const DelayLog& delays, int seat, double length) {
  std::uint32_t rivals = 0;
  for (const int other : layout.group_of(seat).seats) {
    const auto counts = std::span(delays.of_seat(other).pause_counts);
    const auto longer = counts.subspan(SeatDelays::class_of(length));
    rivals += other == seat ? 0 : std::accumulate(longer.begin(), longer.end(), 0U);
  }
  return rivals;
}

bool is_long(const LateArrival& pause, double step) {
  return pause.length >= kLeastIncidentIfQuiet &&
         pause.length >= kLeastShareOfStep * std::max(step, pause.usual_own);
}

bool was_felt(const Layout& layout, const Stages& stages, const DelayLog& delays, int seat,
              const LateArrival& pause) {
  return !pause.hidden || held_up_a_receiver(layout, stages, seat, [&](int theirs) {
    const LateArrival& inherited = delays.of_seat(theirs).longest_inherited;
    return inherited.length >= pause.length / 2 &&
           std::abs(inherited.when - pause.when) < 2 * pause.length;
  });
}

bool stands_out(const Layout& layout, const DelayLog& delays, int seat, const LateArrival& pause) {
  if (pause.length < kLeastIncident && pause.cause != Cause::gpu_busy) {
    return rivals_of(layout, delays, seat, pause.length / 8) == 0;
  }
  return rivals_of(layout, delays, seat, pause.length / 3) <= kMostRivals;
}

// Those that held others up, the longest first.
std::vector<SeenPause> long_pauses_of(const Layout& layout, const Stages& stages,
                                      const DelayLog& delays, double step) {
  std::vector<SeenPause> pauses;
  for (int seat = 0; seat < std::ssize(layout.seats); ++seat) {
    for (const LateArrival& pause : delays.of_seat(seat).pauses) {
      if (is_long(pause, step) && was_felt(layout, stages, delays, seat, pause)) {
        pauses.push_back({pause, seat});
      }
    }
  }
  std::ranges::stable_sort(pauses, std::greater{},
                           [](const SeenPause& seen) { return seen.pause.length; });
  return pauses;
}

// Beside overlapped operations, a little of a long pause can seem the own time of those it held up.
bool may_be_echo(const Layout& layout, const SeenPause& seen,
                 std::span<const SeenPause> long_pauses, double step) {
  constexpr double kLeastRatio = 3;
  const LateArrival& pause = seen.pause;
  for (const auto& [origin, seat] : long_pauses) {
    if (origin.length < kLeastRatio * pause.length) {
      break;
    }
    const double reach = std::max(step, origin.usual_own);
    if (layout.seats[seat].rank != layout.seats[seen.seat].rank &&
        pause.when >= origin.when - reach && pause.when <= origin.when + origin.length + reach) {
      return true;
    }
  }
  return false;
}

// Several communicators may see one pause. `pauses` has the longest first.
std::vector<SeenPause> without_repeats(std::span<const SeenPause> pauses) {
  std::vector<SeenPause> distinct;
  for (const SeenPause& seen : pauses) {
    const auto is_same = [&](const SeenPause& kept) {
      const double reach = kept.pause.length + std::max(kept.pause.usual_own, seen.pause.usual_own);
      return kept.seat != seen.seat && std::abs(kept.pause.when - seen.pause.when) < reach;
    };
    if (std::ranges::none_of(distinct, is_same)) {
      distinct.push_back(seen);
    }
  }
  distinct.resize(std::min(distinct.size(), kMostPausesTold));
  return distinct;
}

std::string moment_text(const Layout& layout, const SeenPause& seen) {
  const std::string op(seen.pause.op == Op::other ? "collective" : name_of(seen.pause.op));
  return duration_text(seen.pause.when) + " into the run, before " + op + ' ' +
         seq_text(seen.pause.seq) + " on " + comm_text(layout, layout.group_of(seen.seat));
}

Finding describe_incident(const Study& study, std::span<const SeenPause> pauses) {
  const Layout& layout = study.layout;
  const auto& [longest, seat] = pauses.front();
  Finding finding{.kind = FindingKind::incident,
                  .cause = longest.cause,
                  .ranks = {layout.global_of_seat(seat)},
                  .comm = layout.group_of(seat).id,
                  .seq = longest.seq,
                  .op = std::string(name_of(longest.op)),
                  .time_ns = study.clocks.unix_ns(longest.when),
                  .measures = {{"delay_ns", longest.length}}};
  finding.summary = capitalised(who_text(layout, finding.ranks)) + " held the job up " +
                    (pauses.size() == 1 ? "once, for " : "a few times, at worst for ") +
                    duration_text(longest.length) + ": " + moment_text(layout, pauses.front()) +
                    '.' + cause_sentence(longest.cause, false);
  finding.advice =
      "This is not chronic. See what that rank and its host logged at that time: a checkpoint, "
      "garbage collection, a slow read or a recompilation are the usual causes.";
  for (const SeenPause& seen : pauses) {
    finding.parties.push_back(
        {.role = "paused",
         .ranks = finding.ranks,
         .detail = "for " + duration_text(seen.pause.length) + ", " + moment_text(layout, seen)});
  }
  return finding;
}

void add_worst(std::vector<Finding> findings, std::size_t most, const char* what, Result& result) {
  std::vector<int> left_out;
  for (std::size_t index = 0; index < findings.size(); ++index) {
    const std::vector<int>& ranks = findings[index].ranks;
    if (index < most) {
      result.findings.push_back(std::move(findings[index]));
    } else {
      left_out.insert(left_out.end(), ranks.begin(), ranks.end());
    }
  }
  sort_unique(left_out);
  if (!left_out.empty()) {
    result.notes.push_back(
        {NoteKind::left_out, "Only the worst " + std::string(what) +
                                 " are listed. Also affected: " + ranks_text(left_out) + '.'});
  }
}

}  // namespace

void add_stragglers(const Study& study, const Stages& stages, const DelayLog& delays,
                    std::span<const Suspect> suspects, Result& result) {
  const Layout& layout = study.layout;
  std::vector<Suspect> ranked(suspects.begin(), suspects.end());
  std::ranges::stable_sort(ranked, std::greater{}, share_of);
  drop_echoes(study, stages, delays, ranked, result);

  // One communicator may show the cause where another cannot.
  std::map<int, Cause> causes;
  for (const Suspect& suspect : ranked) {
    Cause& cause = causes[layout.seats[suspect.seat].rank];
    cause = cause == Cause::unknown ? suspect.cause : cause;
  }

  // Several slow ranks on one host are one fault.
  std::set<int> seen;
  std::vector<std::pair<int, Cause>> order;
  std::map<std::pair<int, Cause>, std::vector<Suspect>> together;
  for (const Suspect& suspect : ranked) {
    const int rank = layout.seats[suspect.seat].rank;
    if (seen.insert(rank).second) {
      const std::pair key(layout.ranks[rank].host, causes[rank]);
      if (!together.contains(key)) {
        order.push_back(key);
      }
      together[key].push_back(suspect);
    }
  }
  std::vector<Finding> findings;
  findings.reserve(order.size());
  for (const std::pair<int, Cause>& key : order) {
    findings.push_back(describe_stragglers(study, together[key], key.second, result));
  }
  add_worst(std::move(findings), kMostStragglerFindings, "stragglers", result);
}

void add_incidents(const Study& study, const Stages& stages, const DelayLog& delays,
                   Result& result) {
  const Layout& layout = study.layout;
  std::set<int> stragglers;
  for (const Finding& finding : result.findings) {
    if (finding.kind == FindingKind::straggler) {
      stragglers.insert(finding.ranks.begin(), finding.ranks.end());
    }
  }
  const double step = result.steps ? static_cast<double>(result.steps->p50_ns) : 0;
  const std::vector<SeenPause> long_pauses = long_pauses_of(layout, stages, delays, step);
  std::map<int, std::vector<SeenPause>> incidents_by_rank;
  std::vector<int> commonplace;
  for (const SeenPause& seen : long_pauses) {
    const int rank = layout.seats[seen.seat].rank;
    const int global = layout.ranks[rank].global;
    if (stragglers.contains(global)) {
      continue;
    }
    const bool is_rare = stands_out(layout, delays, seen.seat, seen.pause);
    if (is_rare && !may_be_echo(layout, seen, long_pauses, step)) {
      incidents_by_rank[rank].push_back(seen);
    } else if (!is_rare && seen.pause.length >= kLeastIncident) {
      commonplace.push_back(global);
    }
  }
  std::vector<Finding> findings;
  findings.reserve(incidents_by_rank.size());
  for (const auto& [rank, pauses] : incidents_by_rank) {
    findings.push_back(describe_incident(study, without_repeats(pauses)));
  }
  std::ranges::stable_sort(findings, std::greater{},
                           [](const Finding& finding) { return finding.measures.front().value; });
  add_worst(std::move(findings), kMostIncidentFindings, "incidents", result);
  sort_unique(commonplace);
  if (!commonplace.empty()) {
    result.notes.push_back(
        {NoteKind::not_enough_evidence,
         capitalised(ranks_text(commonplace)) + " paused for " + duration_text(kLeastIncident) +
             " or more, but such pauses are common in this run and no one rank stands out. Uneven "
             "work, garbage collection or overloaded hosts look like this."});
  }
}

}  // namespace nccltap::analysis
