#include "analysis/health/scope.h"

#include <algorithm>
#include <numeric>
#include <variant>

namespace nccltap::analysis::health {
namespace {

// Sensors are read about once a second, and hosts' clocks need not be aligned.
constexpr std::int64_t kSlack = 2 * kSecond;

void add_ranks(const Layout& layout, const std::vector<int>& globals, std::vector<int>& ranks) {
  for (const int global : globals) {
    if (const int rank = layout.rank_numbered(global); rank != kNobody) {
      ranks.push_back(rank);
    }
  }
}

// When the rank entered the call that it never got out of.
std::optional<std::int64_t> stuck_since_ns(const ScannedJob& job, int rank) {
  for (const KeptCall& call : job.scan.ranks[rank].open_calls) {
    if (!ends_communicator(call.op) &&
        is_any_of(call.status, Status::running, Status::calling, Status::aborted)) {
      return job.clocks.aligned(job.layout.ranks[rank].host,
                                call.started_ns ? call.started_ns : call.called_ns);
    }
  }
  return std::nullopt;
}

// Of the operation, or else of the communicator, or else of the job.
std::vector<int> members_of(const Layout& layout, const Finding& finding) {
  std::vector<int> ranks;
  if (finding.kind == FindingKind::hang) {
    for (const Party& party : finding.parties) {
      if (party.role != Role::waiting) {
        add_ranks(layout, party.ranks, ranks);
      }
    }
  } else if (const auto group = std::ranges::find(layout.groups, finding.comm, &ProcessGroup::id);
             group != layout.groups.end()) {
    add_ranks(layout, layout.globals_of(*group), ranks);
  } else {
    ranks = all_ranks_of(layout);
  }
  return ranks;
}

// From the last time at which all of them got something done, until the last had come to a stop.
Window window_of_failure(const ScannedJob& job, const Endings& endings, const Finding& finding,
                         const std::vector<int>& ranks) {
  std::int64_t from_ns = finding.time_ns.value_or(endings.last_ns().value_or(0));
  std::int64_t until_ns = from_ns;
  for (const int rank : ranks) {
    const std::optional<std::int64_t> done_ns =
        job.clocks.aligned(job.layout.ranks[rank].host, job.scan.ranks[rank].last_gpu_end_ns);
    from_ns = std::min(from_ns, done_ns.value_or(from_ns));
    if (finding.kind == FindingKind::hang && finding.ranks.empty()) {
      until_ns = std::max(until_ns, stuck_since_ns(job, rank).value_or(until_ns));
    }
  }
  return {.from_ns = from_ns - kSlack, .until_ns = until_ns + kFaultReach, .is_of_failure = true};
}

Window window_of_slowness(const Clocks& clocks, const Finding& finding) {
  Window window{finding.time_ns.value_or(clocks.unix_ns(0)), clocks.unix_ns(clocks.duration_ns())};
  if (const auto* const straggler = std::get_if<StragglerEvidence>(&finding.evidence);
      straggler != nullptr && straggler->from_and_until_ns) {
    window.until_ns = clocks.unix_ns(straggler->from_and_until_ns->second);
  } else if (finding.kind == FindingKind::incident) {
    const auto& longest = std::get<Holdup>(finding.parties.front().detail);
    window.until_ns = clocks.unix_ns(longest.since_start_ns + longest.length_ns);
  }
  return window;
}

}  // namespace

std::vector<int> all_ranks_of(const Layout& layout) {
  std::vector<int> ranks(layout.ranks.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

bool is_misuse(const Finding& finding) {
  const auto* const error = std::get_if<ErrorEvidence>(&finding.evidence);
  return finding.kind == FindingKind::mismatch || follows_from_mismatch(finding) ||
         is_any_of(finding.cause, Cause::graph, Cause::deadlock, Cause::extra_call,
                   Cause::different_ids) ||
         (error != nullptr && is_refusal(error->result));
}

bool was_held_by_nccl(const ScannedJob& job, const Endings& endings, int rank) {
  const Ending& ending = endings.of(rank);
  const std::optional<std::int64_t> since_ns = stuck_since_ns(job, rank);
  // A rank that fails for its own reasons may have a call in flight just then.
  return !job.scan.ranks[rank].failures.empty() ||
         (since_ns && (ending.left_ns ? ending.left_ns : ending.last_ns) > *since_ns + kSlack);
}

std::optional<Scope> scope_of(const ScannedJob& job, const Endings& endings,
                              const Finding& finding) {
  if (is_misuse(finding) || is_any_of(finding.cause, Cause::cpu_late, Cause::inside_call)) {
    return std::nullopt;
  }
  const Layout& layout = job.layout;
  std::vector<int> named;
  add_ranks(layout, finding.ranks, named);
  const auto was_held = [&](int rank) { return was_held_by_nccl(job, endings, rank); };
  // A rank that left no file is named only for want of anything better.
  const bool may_be_any_member =
      is_failure(finding) ? std::ranges::all_of(named, was_held) : named.empty();
  Scope scope{.ranks = may_be_any_member ? members_of(layout, finding) : named,
              .has_links = finding.cause == Cause::slow_transfer ||
                           (may_be_any_member && is_failure(finding))};
  scope.ranks.insert(scope.ranks.end(), named.begin(), named.end());
  scope.has_network = scope.has_links && std::ranges::any_of(scope.ranks, [&](int rank) {
                        return layout.ranks[rank].host != layout.ranks[scope.ranks.front()].host;
                      });
  sort_unique(scope.ranks);
  scope.window = is_failure(finding) ? window_of_failure(job, endings, finding, scope.ranks)
                                     : window_of_slowness(job.clocks, finding);
  return scope;
}

}  // namespace nccltap::analysis::health
