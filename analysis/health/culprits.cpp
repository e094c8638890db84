#include "analysis/health/culprits.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "analysis/health/meaning.h"

namespace nccltap::analysis::health {
namespace {

// A healthy link has a few errors. One host's count against it from this many, and this many times
// those of any other.
constexpr std::int64_t kManyErrors = 100;
constexpr std::int64_t kStandsOutBy = 10;
// A slowdown counts if the clock fell by this part of what the finding costs, and this much at
// least.
constexpr double kExplainedPart = 0.25;
constexpr double kLeastDeficit = 0.02;

bool can_cause(const HealthEvidence& evidence, const Finding& finding, const Scope& scope) {
  if (is_of_port(evidence.sign)) {
    return scope.has_network;
  }
  const Meaning meaning = meaning_of(evidence);
  return meaning == Meaning::link_errors ? scope.has_links
                                         : is_failure(finding) != (meaning == Meaning::throttling);
}

// Evidence is alike where this is equal.
std::pair<Sign, std::string> kind_of(const HealthEvidence& evidence) {
  return {evidence.sign, is_of_port(evidence.sign) ? "" : evidence.part};
}

// By the whole run's counts, since a large count is written late and a small one at once.
std::optional<std::string> host_that_stands_out(std::span<const HealthEvidence> totals, Sign sign) {
  std::map<std::string, std::int64_t> by_host;
  for (const HealthEvidence& total : totals) {
    add_to(by_host[total.host], total.sign == sign ? total.count : 0);
  }
  const auto worst = std::ranges::max_element(by_host, {}, [](auto& one) { return one.second; });
  const auto is_near = [&](const auto& one) { return one.second > worst->second / kStandsOutBy; };
  return std::ranges::count_if(by_host, is_near) == 1 ? std::optional(worst->first) : std::nullopt;
}

bool is_remarkable(const HealthEvidence& evidence) {
  if (evidence.throttling) {
    return evidence.throttling->share >= kExplainedPart;
  }
  return meaning_of(evidence) != Meaning::link_errors || evidence.count >= kManyErrors;
}

// One for each host that is to blame, and one for all the rest.
std::vector<HealthEvidence> condensed(const std::vector<HealthEvidence>& alike) {
  std::map<std::optional<std::string>, std::pair<HealthEvidence, std::set<std::string>>> kept;
  for (const HealthEvidence& evidence : alike) {
    const auto [place, is_new] = kept.try_emplace(
        evidence.culprit == Culprit::host ? std::optional(evidence.host) : std::nullopt, evidence,
        std::set<std::string>());
    auto& [first, hosts] = place->second;
    hosts.insert(evidence.host);
    first.others += is_new ? 0 : 1;
    first.hosts = static_cast<int>(hosts.size());
  }
  std::vector<HealthEvidence> all;
  all.reserve(kept.size());
  for (auto& [host, group] : kept) {
    all.push_back(std::move(group.first));
  }
  return all;
}

class Judge {
 public:
  Judge(const Layout& layout, const Record& record, std::span<const HealthEvidence> totals,
        const Finding& finding, const Scope& scope)
      : layout_(layout), record_(record), totals_(totals), finding_(finding), scope_(scope) {}

  // Of one kind: that in the scope, and that of the whole job at the same time.
  [[nodiscard]] std::vector<HealthEvidence> judge(std::vector<HealthEvidence> within,
                                                  std::vector<HealthEvidence> everywhere) const {
    std::set<std::string> hosts;
    for (const HealthEvidence& evidence : everywhere) {
      if (is_remarkable(evidence)) {
        hosts.insert(evidence.host);
      }
    }
    // Two machines may fail at once. More, or most, have a cause in common.
    const bool is_shared = hosts.size() > std::clamp<std::size_t>(layout_.hosts.size() / 2, 1, 2);
    blame(within, is_shared);
    if (is_shared && !is_failed_kernel(meaning_of(within.front())) &&
        std::ranges::count(within, Culprit::host, &HealthEvidence::culprit) == 0) {
      for (HealthEvidence& evidence : everywhere) {
        evidence.culprit = Culprit::shared;
      }
      return condensed(everywhere);
    }
    return condensed(within);
  }

 private:
  void blame(std::vector<HealthEvidence>& alike, bool is_shared) const {
    const Meaning meaning = meaning_of(alike.front());
    const std::optional<double> peers_clock =
        meaning == Meaning::throttling ? clock_of_peers() : std::nullopt;
    const std::optional<std::string> worst_host =
        meaning == Meaning::link_errors && layout_.hosts.size() > 1
            ? host_that_stands_out(totals_, alike.front().sign)
            : std::nullopt;
    for (HealthEvidence& evidence : alike) {
      if (meaning == Meaning::program_fault) {
        evidence.culprit = Culprit::program;
      } else if ((meaning <= Meaning::broken_port && !is_shared) ||
                 (peers_clock && explains_cost(evidence, *peers_clock)) ||
                 (evidence.host == worst_host && is_remarkable(evidence))) {
        evidence.culprit = Culprit::host;
      }
    }
  }

  // The median outside the scope, or of all where that is the whole job.
  [[nodiscard]] std::optional<double> clock_of_peers() const {
    std::vector<double> clocks;
    for (int rank = 0; rank < std::ssize(layout_.ranks); ++rank) {
      const bool is_peer = scope_.ranks.size() == layout_.ranks.size() ||
                           !std::ranges::binary_search(scope_.ranks, rank);
      if (const auto clock = is_peer ? record_.clock_of(rank, scope_.window) : std::nullopt) {
        clocks.push_back(*clock);
      }
    }
    const double median = median_of(std::move(clocks));
    return median > 0 ? std::optional(median) : std::nullopt;
  }

  [[nodiscard]] bool explains_cost(HealthEvidence& evidence, double peers_clock) const {
    Throttling throttling = evidence.throttling.value_or(Throttling{});
    throttling.peers_clock_mhz = rounded(peers_clock);
    evidence.throttling = throttling;
    const int rank = layout_.rank_numbered(evidence.rank.value_or(kNobody));
    const auto slowed = static_cast<double>(throttling.clock_mhz.value_or(rounded(peers_clock)));
    // Neither a low clock for another reason counts, nor a slowdown that the peers have too.
    const double deficit =
        std::min(throttling.share * (1 - (slowed / peers_clock)),
                 1 - (record_.clock_of(rank, scope_.window).value_or(peers_clock) / peers_clock));
    // An incident's window is the hold-up itself, all of which was lost.
    const double cost =
        finding_.kind == FindingKind::incident ? 1 : finding_.cost.value_or(Cost{}).share;
    return deficit >= std::max(kExplainedPart * cost, kLeastDeficit);
  }

  const Layout& layout_;
  const Record& record_;
  std::span<const HealthEvidence> totals_;
  const Finding& finding_;
  const Scope& scope_;
};

}  // namespace

std::vector<HealthEvidence> evidence_for(const Layout& layout, const Record& record,
                                         std::span<const HealthEvidence> totals,
                                         const Finding& finding, const Scope& scope) {
  using ByKind = std::map<std::pair<Sign, std::string>, std::vector<HealthEvidence>>;
  const auto possible_causes = [&](const std::vector<int>& ranks) {
    ByKind causes;
    for (HealthEvidence& evidence : record.evidence_of(ranks, scope.window)) {
      if (can_cause(evidence, finding, scope)) {
        causes[kind_of(evidence)].push_back(std::move(evidence));
      }
    }
    return causes;
  };
  ByKind within = possible_causes(scope.ranks);
  ByKind everywhere = within.empty() ? ByKind() : possible_causes(all_ranks_of(layout));
  // A kernel fails when a GPU that it reads over NVLink does, whatever their communicator.
  const bool has_failed_kernel = std::ranges::any_of(
      within, [](const auto& kind) { return is_failed_kernel(meaning_of(kind.second.front())); });
  for (const auto& [kind, alike] : everywhere) {
    if (has_failed_kernel && meaning_of(alike.front()) == Meaning::broken_gpu) {
      within[kind] = alike;
    }
  }
  const Judge judge(layout, record, totals, finding, scope);
  std::vector<HealthEvidence> all;
  for (auto& [kind, alike] : within) {
    for (HealthEvidence& evidence : judge.judge(std::move(alike), std::move(everywhere[kind]))) {
      all.push_back(std::move(evidence));
    }
  }
  // A broken GPU can make a sound kernel fail, here or on a peer. A port or a counter cannot.
  const bool has_broken_gpu = std::ranges::count(all, Meaning::broken_gpu, meaning_of) > 0;
  if (std::ranges::count(all, Meaning::program_fault, meaning_of) > 0) {
    const Meaning decisive = has_broken_gpu ? Meaning::broken_gpu : Meaning::program_fault;
    for (HealthEvidence& evidence : all) {
      evidence.culprit = meaning_of(evidence) == decisive ? evidence.culprit : Culprit::nobody;
    }
  }
  std::ranges::stable_sort(all, {}, [](const HealthEvidence& evidence) {
    return std::pair(evidence.culprit, meaning_of(evidence));
  });
  return all;
}

}  // namespace nccltap::analysis::health
