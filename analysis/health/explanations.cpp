#include "analysis/health/explanations.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "analysis/health/meaning.h"
#include "analysis/health/record.h"
#include "analysis/health/scope.h"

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

// Each of a host's processes reads all of its ports.
std::vector<HealthEvidence> gather(const Record& record, const std::vector<int>& ranks,
                                   Window window, std::int64_t lasting_ns) {
  std::map<std::tuple<Sign, std::string, std::string, std::optional<int>>, HealthEvidence> by_part;
  for (const int rank : ranks) {
    for (const HealthEvidence& evidence : record.evidence_of(rank, window, lasting_ns)) {
      HealthEvidence& kept =
          by_part
              .try_emplace({evidence.sign, evidence.part, evidence.host, evidence.rank}, evidence)
              .first->second;
      kept.count = std::max(kept.count, evidence.count);
      keep_least(kept.time_ns, evidence.time_ns);
      keep_greatest(kept.recovered_ns, evidence.recovered_ns);
    }
  }
  std::vector<HealthEvidence> all;
  all.reserve(by_part.size());
  for (auto& [key, evidence] : by_part) {
    all.push_back(std::move(evidence));
  }
  std::ranges::stable_sort(all, {}, [](const HealthEvidence& evidence) {
    return std::tuple(meaning_of(evidence), evidence.sign, -evidence.count, evidence.time_ns);
  });
  return all;
}

bool can_cause(const HealthEvidence& evidence, const Finding& finding, const Scope& scope) {
  const Meaning meaning = meaning_of(evidence);
  if (is_of_port(evidence.sign)) {
    return scope.has_network;
  }
  return meaning == Meaning::link_errors || is_failure(finding) != (meaning == Meaning::throttling);
}

class Judge {
 public:
  Judge(const Layout& layout, const Record& record, const Finding& finding, const Scope& scope)
      : layout_(layout), record_(record), finding_(finding), scope_(scope) {
    std::set<int> hosts;
    for (const int rank : scope.ranks) {
      hosts.insert(layout.ranks[rank].host);
    }
    hosts_ = std::ssize(hosts);
  }

  // `alike` have one sign, and the greatest count first.
  [[nodiscard]] std::vector<HealthEvidence> judge(std::vector<HealthEvidence> alike) const {
    std::map<std::string, std::int64_t> by_host;
    for (const HealthEvidence& evidence : alike) {
      add_to(by_host[evidence.host], evidence.count);
    }
    const std::optional<double> peers_clock =
        alike.front().throttling ? clock_of_peers() : std::nullopt;
    // Two machines may fail at once. More, or most, have a cause in common.
    const bool is_shared = std::ssize(by_host) > std::clamp<std::int64_t>(hosts_ / 2, 1, 2);
    const std::string worst_host = host_that_stands_out(by_host);
    for (HealthEvidence& evidence : alike) {
      bool is_against_host = false;
      switch (meaning_of(evidence)) {
        case Meaning::broken_gpu:
        case Meaning::broken_port:
          is_against_host = !is_shared;
          break;
        case Meaning::program_fault:
          evidence.culprit = Culprit::program;
          continue;
        case Meaning::gpu_error:
          continue;
        case Meaning::throttling:
          is_against_host = peers_clock && explains_cost(evidence, *peers_clock);
          break;
        case Meaning::link_errors:
          is_against_host = evidence.host == worst_host;
          break;
        case Meaning::timeouts:
          break;
      }
      evidence.culprit = is_against_host ? Culprit::host : Culprit::nobody;
      if (!is_against_host && is_shared && is_remarkable(evidence)) {
        evidence.culprit = Culprit::shared;
      }
    }
    return condensed(alike);
  }

 private:
  static std::string host_that_stands_out(const std::map<std::string, std::int64_t>& by_host) {
    const auto worst = std::ranges::max_element(by_host, {}, [](auto& one) { return one.second; });
    const auto is_near = [&](const auto& other) {
      return other.second > worst->second / kStandsOutBy;
    };
    return worst->second >= kManyErrors && std::ranges::count_if(by_host, is_near) == 1
               ? worst->first
               : std::string();
  }

  static bool is_remarkable(const HealthEvidence& evidence) {
    if (evidence.throttling) {
      return evidence.throttling->share >= kExplainedPart;
    }
    return meaning_of(evidence) != Meaning::link_errors || evidence.count >= kManyErrors;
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

  // One for each host that is to blame, and one for all the rest.
  static std::vector<HealthEvidence> condensed(const std::vector<HealthEvidence>& alike) {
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

  const Layout& layout_;
  const Record& record_;
  const Finding& finding_;
  const Scope& scope_;
  std::int64_t hosts_ = 0;
};

std::vector<HealthEvidence> explain(const Layout& layout, const Record& record,
                                    const Finding& finding, const Scope& scope) {
  std::map<std::pair<Sign, std::string>, std::vector<HealthEvidence>> by_sign;
  for (HealthEvidence& evidence :
       gather(record, scope.ranks, scope.window, is_failure(finding) ? kFaultReach : 0)) {
    if (can_cause(evidence, finding, scope)) {
      by_sign[{evidence.sign, is_of_port(evidence.sign) ? "" : evidence.part}].push_back(
          std::move(evidence));
    }
  }
  const Judge judge(layout, record, finding, scope);
  std::vector<HealthEvidence> all;
  for (auto& [sign, alike] : by_sign) {
    for (HealthEvidence& evidence : judge.judge(std::move(alike))) {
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

void note_other_faults(Result& result) {
  std::set<std::pair<Sign, std::string>> told;
  for (const Finding& finding : result.findings) {
    for (const HealthEvidence& evidence : finding.health) {
      told.emplace(evidence.sign, evidence.hosts > 1 ? "" : evidence.host);
    }
  }
  Note note{.topic = NoteTopic::machine_faults};
  for (std::size_t index = result.health.size(); index-- > 0;) {
    const HealthEvidence& evidence = result.health[index];
    if (meaning_of(evidence) <= Meaning::gpu_error && !told.contains({evidence.sign, ""}) &&
        !told.contains({evidence.sign, evidence.host})) {
      ++note.count;
      note.amount = static_cast<double>(index);
    }
  }
  if (note.count > 0) {
    result.notes.insert(result.notes.begin(), note);
  }
}

void count_sources(const Layout& layout, Coverage& coverage) {
  std::set<int> hosts;
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    coverage.ranks_with_gpu_health += layout.gpu_fact_of(rank, fact::kGpuHealth).empty() ? 0 : 1;
    if (layout.process_of(rank).find_fact(fact::kPortHealth)) {
      hosts.insert(layout.ranks[rank].host);
    }
  }
  coverage.hosts_with_port_health = static_cast<int>(hosts.size());
}

}  // namespace

void add_health(const ScannedJob& job, const Endings& endings, Result& result) {
  const Record record(job);
  std::vector<int> all_ranks(job.layout.ranks.size());
  std::iota(all_ranks.begin(), all_ranks.end(), 0);
  result.health = gather(record, all_ranks, {}, 0);
  count_sources(job.layout, result.coverage);
  for (Finding& finding : result.findings) {
    if (const std::optional<Scope> scope = scope_of(job, endings, finding)) {
      finding.health = explain(job.layout, record, finding, *scope);
    }
  }
  note_other_faults(result);
}

}  // namespace nccltap::analysis::health
