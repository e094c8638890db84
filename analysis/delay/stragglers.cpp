#include "analysis/delay/stragglers.h"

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

#include "analysis/delay/echoes.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"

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

// The suspects are of one host and cause, the worst first.
Finding describe_stragglers(const ScannedJob& job, std::span<const Suspect> suspects, Cause cause,
                            const Result& result) {
  const Layout& layout = job.layout;
  const Suspect& worst = suspects.front();
  const ProcessGroup& group = layout.group_of(worst.endpoint);
  Finding finding{.kind = FindingKind::straggler, .cause = cause, .comm = group.id};
  double caused = 0;
  for (const Suspect& suspect : suspects) {
    const RankSummary& rank = result.ranks[layout.endpoints[suspect.endpoint].rank];
    finding.ranks.push_back(rank.rank);
    caused += static_cast<double>(rank.caused_wait_ns.value_or(0));
    finding.parties.push_back(
        {.role = Role::late,
         .ranks = {rank.rank},
         .detail =
             Lateness{mention_of(layout, layout.group_of(suspect.endpoint)), share_of(suspect)}});
  }
  sort_unique(finding.ranks);

  StragglerEvidence evidence{.lateness = {mention_of(layout, group), share_of(worst)},
                             .delay_ns = worst.delay,
                             .period_ns = worst.period,
                             .period_is_step = worst.period_is_step};
  if (worst.from && worst.until) {
    finding.time_ns = job.clocks.unix_ns(*worst.from);
    evidence.from_and_until_ns = {*worst.from, *worst.until};
  }
  finding.evidence = std::move(evidence);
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
  int endpoint = 0;
};

// How many pauses the group's other members had that were at least about that long.
std::uint32_t rivals_of(const Layout& layout, const DelayLog& delays, int endpoint, double length) {
  std::uint32_t rivals = 0;
  for (const int other : layout.group_of(endpoint).endpoints) {
    const auto counts = std::span(delays.of_endpoint(other).pause_counts);
    const auto longer = counts.subspan(EndpointDelays::class_of(length));
    rivals += other == endpoint ? 0 : std::accumulate(longer.begin(), longer.end(), 0U);
  }
  return rivals;
}

bool is_long(const LateArrival& pause, double step) {
  return pause.length >= kLeastIncidentIfQuiet &&
         pause.length >= kLeastShareOfStep * std::max(step, pause.usual_own);
}

bool was_felt(const Layout& layout, const Stages& stages, const DelayLog& delays, int endpoint,
              const LateArrival& pause) {
  return !pause.hidden || held_up_a_receiver(layout, stages, endpoint, [&](int theirs) {
    const LateArrival& inherited = delays.of_endpoint(theirs).longest_inherited;
    return inherited.length >= pause.length / 2 &&
           std::abs(inherited.when - pause.when) < 2 * pause.length;
  });
}

bool stands_out(const Layout& layout, const DelayLog& delays, int endpoint,
                const LateArrival& pause) {
  if (pause.length < kLeastIncident && pause.cause != Cause::gpu_busy) {
    return rivals_of(layout, delays, endpoint, pause.length / 8) == 0;
  }
  return rivals_of(layout, delays, endpoint, pause.length / 3) <= kMostRivals;
}

// Those that held others up, the longest first.
std::vector<SeenPause> long_pauses_of(const Layout& layout, const Stages& stages,
                                      const DelayLog& delays, double step) {
  std::vector<SeenPause> pauses;
  for (int endpoint = 0; endpoint < std::ssize(layout.endpoints); ++endpoint) {
    for (const LateArrival& pause : delays.of_endpoint(endpoint).pauses) {
      if (is_long(pause, step) && was_felt(layout, stages, delays, endpoint, pause)) {
        pauses.push_back({pause, endpoint});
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
  for (const auto& [origin, endpoint] : long_pauses) {
    if (origin.length < kLeastRatio * pause.length) {
      break;
    }
    const double reach = std::max(step, origin.usual_own);
    if (layout.endpoints[endpoint].rank != layout.endpoints[seen.endpoint].rank &&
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
      return kept.endpoint != seen.endpoint && std::abs(kept.pause.when - seen.pause.when) < reach;
    };
    if (std::ranges::none_of(distinct, is_same)) {
      distinct.push_back(seen);
    }
  }
  distinct.resize(std::min(distinct.size(), kMostPausesTold));
  return distinct;
}

Finding describe_incident(const ScannedJob& job, std::span<const SeenPause> pauses) {
  const Layout& layout = job.layout;
  const auto& [longest, endpoint] = pauses.front();
  Finding finding{.kind = FindingKind::incident,
                  .cause = longest.cause,
                  .ranks = {layout.global_of_endpoint(endpoint)},
                  .comm = layout.group_of(endpoint).id,
                  .seq = longest.seq,
                  .op = std::string(name_of(longest.op)),
                  .time_ns = job.clocks.unix_ns(longest.when),
                  .evidence = IncidentEvidence{},
                  .measures = {{"delay_ns", longest.length}}};
  for (const SeenPause& seen : pauses) {
    finding.parties.push_back(
        {.role = Role::paused,
         .ranks = finding.ranks,
         .detail = Holdup{.length_ns = seen.pause.length,
                          .since_start_ns = seen.pause.when,
                          .before_op = seen.pause.op,
                          .before_seq = own_seq(seen.pause.seq),
                          .comm = mention_of(layout, layout.group_of(seen.endpoint))}});
  }
  return finding;
}

void add_worst(std::vector<Finding> findings, std::size_t most, NoteTopic rest, Result& result) {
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
    result.notes.push_back({.topic = rest, .ranks = left_out});
  }
}

}  // namespace

void add_stragglers(const ScannedJob& job, const Stages& stages, const DelayLog& delays,
                    std::span<const Suspect> suspects, Result& result) {
  const Layout& layout = job.layout;
  std::vector<Suspect> ranked(suspects.begin(), suspects.end());
  std::ranges::stable_sort(ranked, std::greater{}, share_of);
  drop_echoes(job, stages, delays, ranked, result);

  // One communicator may show the cause where another cannot.
  std::map<int, Cause> causes;
  for (const Suspect& suspect : ranked) {
    Cause& cause = causes[layout.endpoints[suspect.endpoint].rank];
    cause = cause == Cause::unknown ? suspect.cause : cause;
  }

  // Several slow ranks on one host are one fault.
  std::set<int> seen;
  std::vector<std::pair<int, Cause>> order;
  std::map<std::pair<int, Cause>, std::vector<Suspect>> together;
  for (const Suspect& suspect : ranked) {
    const int rank = layout.endpoints[suspect.endpoint].rank;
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
    findings.push_back(describe_stragglers(job, together[key], key.second, result));
  }
  add_worst(std::move(findings), kMostStragglerFindings, NoteTopic::more_stragglers, result);
}

void add_incidents(const ScannedJob& job, const Stages& stages, const DelayLog& delays,
                   Result& result) {
  const Layout& layout = job.layout;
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
    const int rank = layout.endpoints[seen.endpoint].rank;
    const int global = layout.ranks[rank].global;
    if (stragglers.contains(global)) {
      continue;
    }
    const bool is_rare = stands_out(layout, delays, seen.endpoint, seen.pause);
    if (is_rare && !may_be_echo(layout, seen, long_pauses, step)) {
      incidents_by_rank[rank].push_back(seen);
    } else if (!is_rare && seen.pause.length >= kLeastIncident) {
      commonplace.push_back(global);
    }
  }
  std::vector<Finding> findings;
  findings.reserve(incidents_by_rank.size());
  for (const auto& [rank, pauses] : incidents_by_rank) {
    findings.push_back(describe_incident(job, without_repeats(pauses)));
  }
  std::ranges::stable_sort(findings, std::greater{},
                           [](const Finding& finding) { return finding.measures.front().value; });
  add_worst(std::move(findings), kMostIncidentFindings, NoteTopic::more_incidents, result);
  sort_unique(commonplace);
  if (!commonplace.empty()) {
    result.notes.push_back(
        {.topic = NoteTopic::common_pauses, .ranks = commonplace, .amount = kLeastIncident});
  }
}

}  // namespace nccltap::analysis
