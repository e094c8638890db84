#include "analysis/faults/errors.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/faults/failed_exits.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis {
namespace {

constexpr std::string_view kRemoteError = "ncclRemoteError";

// All failures with one result.
struct Outbreak {
  const Failures* first = nullptr;
  int first_rank = 0;
  std::optional<std::int64_t> time_ns;
  std::vector<int> ranks;
  std::int64_t calls = 0;
};

// The members of the failed communicator that went before the error, while others lived on.
std::vector<int> peers_gone(const ScannedJob& job, const Endings& endings,
                            const Outbreak& outbreak) {
  const Layout& layout = job.layout;
  const int failed_endpoint = outbreak.first->first.endpoint;
  std::vector<int> gone;
  if (failed_endpoint == kNobody || !outbreak.time_ns) {
    return gone;
  }
  const std::optional<std::int64_t> lived_until =
      endings.of(layout.endpoints[failed_endpoint].rank).last_ns;
  for (const int endpoint : layout.group_of(failed_endpoint).endpoints) {
    const int rank = layout.endpoints[endpoint].rank;
    const Ending& ending = endings.of(rank);
    const bool fell_silent = ending.last_ns && ending.last_ns <= outbreak.time_ns &&
                             lived_until > *ending.last_ns + ending.heartbeat_period_ns;
    const bool had_left = ending.left_ns && ending.left_ns <= outbreak.time_ns;
    if ((fell_silent || had_left) && !ending.is_cut && job.scan.ranks[rank].failures.empty()) {
      gone.push_back(layout.ranks[rank].global);
    }
  }
  sort_unique(gone);
  return gone;
}

// One rank at least is gone.
ExitCause common_exit(const Layout& layout, const Endings& endings, const std::vector<int>& gone) {
  std::vector<ExitCause> exits;
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    if (std::ranges::binary_search(gone, layout.ranks[rank].global)) {
      exits.push_back(endings.of(rank).cause());
    }
  }
  return std::ranges::count(exits, exits.front()) == std::ssize(exits) ? exits.front()
                                                                       : ExitCause{};
}

Finding describe(const ScannedJob& job, const Endings& endings, const Outbreak& outbreak,
                 bool is_second_hand) {
  const Layout& layout = job.layout;
  const Failures& first = *outbreak.first;
  Finding finding{.kind = FindingKind::error,
                  .cause = Cause::nccl_error,
                  .ranks = is_second_hand ? std::vector<int>() : outbreak.ranks,
                  .op = first.first.name,
                  .time_ns = outbreak.time_ns,
                  .parties = {{.role = Role::failed,
                               .ranks = outbreak.ranks,
                               .detail = NcclResult{first.result}}},
                  .measures = {{"failed_calls", static_cast<double>(outbreak.calls)}}};
  ErrorEvidence evidence{.result = first.result,
                         .text = first.text,
                         .arguments = first.arguments,
                         .first_rank = outbreak.first_rank,
                         .calls = outbreak.calls,
                         .follows_another_fault = is_second_hand};
  if (first.first.endpoint != kNobody) {
    finding.comm = layout.group_of(first.first.endpoint).id;
    evidence.comm = mention_of(layout, layout.group_of(first.first.endpoint));
  }
  if (const std::vector<int> gone = peers_gone(job, endings, outbreak);
      !is_second_hand && first.result == kRemoteError && !gone.empty()) {
    finding.ranks = gone;
    evidence.gone_peers = common_exit(layout, endings, gone);
  }
  finding.evidence = std::move(evidence);
  return finding;
}

std::map<std::string_view, Outbreak> outbreaks_of(const ScannedJob& job) {
  const Layout& layout = job.layout;
  std::map<std::string_view, Outbreak> by_result;
  for (int index = 0; index < std::ssize(layout.ranks); ++index) {
    const Rank& rank = layout.ranks[index];
    for (const Failures& failures : job.scan.ranks[index].failures) {
      Outbreak& outbreak = by_result[failures.result];
      const std::optional<std::int64_t> time =
          job.clocks.aligned(rank.host, failures.first.called_ns);
      if (outbreak.first == nullptr || time < outbreak.time_ns) {
        outbreak.first = &failures;
        outbreak.first_rank = rank.global;
        outbreak.time_ns = time;
      }
      outbreak.ranks.push_back(rank.global);
      outbreak.calls += failures.count;
    }
  }
  for (auto& [result, outbreak] : by_result) {
    sort_unique(outbreak.ranks);
  }
  return by_result;
}

}  // namespace

bool lost_a_peer(const RankScan& rank) {
  return std::ranges::count(rank.failures, kRemoteError, &Failures::result) > 0;
}

void add_errors(const ScannedJob& job, const Endings& endings, std::int64_t stall_ns,
                Result& result) {
  const std::map<std::string_view, Outbreak> by_result = outbreaks_of(job);
  // A brief wait that NCCL ended with an error, for a rank that had gone, is one fault and no hang.
  if (const auto remote = by_result.find(kRemoteError); remote != by_result.end()) {
    const std::vector<int> gone = peers_gone(job, endings, remote->second);
    std::erase_if(result.findings, [&](const Finding& hang) {
      return hang.kind == FindingKind::hang && !gone.empty() && hang.ranks == gone &&
             hang.measures.front().value <= static_cast<double>(stall_ns);
    });
  }
  const bool has_origin = std::ranges::any_of(
      result.findings, [](const Finding& other) { return !other.ranks.empty(); });
  std::vector<Finding> errors;
  for (const auto& [name, outbreak] : by_result) {
    const std::optional<std::int64_t> time = outbreak.time_ns;
    const bool follows_another = std::ranges::any_of(
        by_result, [&](const auto& other) { return other.second.time_ns < time; });
    errors.push_back(
        describe(job, endings, outbreak, name == kRemoteError && (has_origin || follows_another)));
  }
  std::ranges::stable_sort(errors, {}, &Finding::time_ns);
  std::ranges::move(errors, std::back_inserter(result.findings));
  if (result.findings.empty()) {
    if (std::optional<Finding> failed = find_failed_exit(job, endings)) {
      result.findings.push_back(std::move(*failed));
    }
  }
}

}  // namespace nccltap::analysis
