#include "analysis/errors.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/arithmetic.h"
#include "analysis/failed_exits.h"
#include "analysis/naming.h"
#include "analysis/wording.h"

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

std::string advice_for(std::string_view result) {
  if (result == "ncclInvalidArgument" || result == "ncclInvalidUsage") {
    return "The job passed NCCL something that it refuses: fix that call.";
  }
  if (result == kRemoteError) {
    return "A peer went away or the network failed. Find the rank that ended first, and check the "
           "links of the hosts named.";
  }
  if (result == "ncclUnhandledCudaError") {
    return "A CUDA call failed inside NCCL. Look for an earlier CUDA error or a lack of memory on "
           "that rank, and for Xid messages in its host's kernel log.";
  }
  return "Run with NCCL_DEBUG=WARN for NCCL's own account, and check the network interfaces, "
         "shared memory and limits of the hosts named.";
}

// The members of the failed communicator that went before the error, while others lived on.
std::vector<int> peers_gone(const Study& study, const Endings& endings, const Outbreak& outbreak) {
  const Layout& layout = study.layout;
  const int failed_seat = outbreak.first->first.seat;
  std::vector<int> gone;
  if (failed_seat == kNobody || !outbreak.time_ns) {
    return gone;
  }
  const std::optional<std::int64_t> lived_until =
      endings.of(layout.seats[failed_seat].rank).last_ns;
  for (const int seat : layout.group_of(failed_seat).seats) {
    const int rank = layout.seats[seat].rank;
    const Ending& ending = endings.of(rank);
    const bool fell_silent = ending.last_ns && ending.last_ns <= outbreak.time_ns &&
                             lived_until > *ending.last_ns + ending.heartbeat_period_ns;
    const bool had_left = ending.left_ns && ending.left_ns <= outbreak.time_ns;
    if ((fell_silent || had_left) && !ending.is_cut && study.scan.ranks[rank].failures.empty()) {
      gone.push_back(layout.ranks[rank].global);
    }
  }
  sort_unique(gone);
  return gone;
}

Finding describe(const Study& study, const Endings& endings, const Outbreak& outbreak,
                 bool is_second_hand) {
  const Layout& layout = study.layout;
  const Failures& first = *outbreak.first;
  Finding finding{.kind = FindingKind::error,
                  .cause = Cause::nccl_error,
                  .ranks = is_second_hand ? std::vector<int>() : outbreak.ranks,
                  .op = first.first.name,
                  .time_ns = outbreak.time_ns,
                  .advice = advice_for(first.result),
                  .parties = {{.role = "failed", .ranks = outbreak.ranks, .detail = first.result}},
                  .measures = {{"failed_calls", static_cast<double>(outbreak.calls)}}};
  finding.summary = "NCCL returned " + (first.result.empty() ? "an error" : first.result) + " to " +
                    who_text(layout, outbreak.ranks) +
                    (outbreak.calls > 1 ? ", first from " : " from ") + finding.op +
                    (first.arguments.empty() ? "" : '(' + first.arguments + ')');
  if (outbreak.ranks.size() > 1) {
    finding.summary += " on rank " + std::to_string(outbreak.first_rank);
  }
  if (first.first.seat != kNobody) {
    finding.comm = layout.group_of(first.first.seat).id;
    finding.summary += " in " + comm_text(layout, layout.group_of(first.first.seat));
  }
  finding.summary += first.text.empty() ? "." : ": \"" + first.text + "\".";
  if (is_second_hand) {
    finding.summary += " That probably follows from the other fault.";
  } else if (const std::vector<int> gone = peers_gone(study, endings, outbreak);
             first.result == kRemoteError && !gone.empty()) {
    finding.ranks = gone;
    finding.summary += ' ' + capitalised(who_text(layout, gone)) + " had stopped just before.";
  }
  return finding;
}

std::map<std::string_view, Outbreak> outbreaks_of(const Study& study) {
  const Layout& layout = study.layout;
  std::map<std::string_view, Outbreak> by_result;
  for (int index = 0; index < std::ssize(layout.ranks); ++index) {
    const Rank& rank = layout.ranks[index];
    for (const Failures& failures : study.scan.ranks[index].failures) {
      Outbreak& outbreak = by_result[failures.result];
      const std::optional<std::int64_t> time =
          study.clocks.aligned(rank.host, failures.first.called_ns);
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

void add_errors(const Study& study, const Endings& endings, std::int64_t stall_ns, Result& result) {
  const std::map<std::string_view, Outbreak> by_result = outbreaks_of(study);
  // A brief wait that NCCL ended with an error, for a rank that had gone, is one fault and no hang.
  if (const auto remote = by_result.find(kRemoteError); remote != by_result.end()) {
    const std::vector<int> gone = peers_gone(study, endings, remote->second);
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
    errors.push_back(describe(study, endings, outbreak,
                              name == kRemoteError && (has_origin || follows_another)));
  }
  std::ranges::stable_sort(errors, {}, &Finding::time_ns);
  std::ranges::move(errors, std::back_inserter(result.findings));
  if (result.findings.empty()) {
    if (std::optional<Finding> failed = find_failed_exit(study, endings)) {
      result.findings.push_back(std::move(*failed));
    }
  }
}

}  // namespace nccltap::analysis
