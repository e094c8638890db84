#include "analysis/run/layout.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "analysis/numbers/arithmetic.h"
#include "model/comm_aliases.h"

namespace nccltap::analysis {
namespace {

// Far above any real job. A damaged file may claim any world size or rank.
constexpr int kMostRanks = 1 << 20;

std::optional<int> valid_rank(std::optional<int> rank) {
  return rank && *rank >= 0 && *rank < kMostRanks ? rank : std::nullopt;
}

// The ranks that a process holds, each with its GPU. Empty if it does not say.
std::map<int, std::optional<int>> ranks_held_by(const Process& process) {
  std::map<int, std::optional<int>> held;
  const std::optional<int> own = valid_rank(process.rank);
  if (own) {
    held[*own] = std::nullopt;
  }
  for (const Communicator& comm : process.communicators) {
    const std::optional<int> named = valid_rank(comm.global_rank);
    if (const std::optional<int> global = named ? named : own; global && !held[*global]) {
      held[*global] = comm.device;
    }
  }
  return held;
}

std::set<std::optional<CommId>> adopted_by(const Process& process) {
  std::set<std::optional<CommId>> ids;
  for (const Fact& known : process.facts) {
    if (known.name == fact::kCommAdopted) {
      ids.insert(parse_comm(known.value));
    }
  }
  return ids;
}

}  // namespace

Layout::Layout(const Run& run)
    : sources(run.sources),
      ranks_expected(std::min(run.ranks_expected, kMostRanks)),
      has_unreadable_files(run.has_unreadable_files),
      owners_(sources.size()) {
  number_ranks();
  number_endpoints(run);
  find_missing_ranks();
}

void Layout::number_ranks() {
  std::map<std::string_view, int> host_numbers;
  std::set<int> taken;
  for (int source = 0; source < std::ssize(sources); ++source) {
    const Process& process = sources[source]->process();
    const int next_host = static_cast<int>(hosts.size());
    const int host = process.host.empty()
                         ? next_host
                         : host_numbers.try_emplace(process.host, next_host).first->second;
    if (host == next_host) {
      hosts.push_back(process.host);
    }
    std::map<int, std::optional<int>> held = ranks_held_by(process);
    if (held.empty()) {
      held[kNobody] = std::nullopt;
    }
    for (const auto& [global, device] : held) {
      ranks.push_back({.global = global, .source = source, .host = host, .device = device});
      taken.insert(global);
    }
  }
  // A process that does not know its rank takes the lowest that is free.
  int unclaimed = 0;
  for (Rank& rank : ranks) {
    while (rank.global == kNobody) {
      rank.global = taken.contains(unclaimed) ? kNobody : unclaimed;
      ++unclaimed;
    }
  }
  std::ranges::stable_sort(ranks, {}, &Rank::global);
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    owners_[ranks[rank].source].ranks.push_back(rank);
  }
}

void Layout::number_endpoints(const Run& run) {
  CommAliases aliases;
  for (const RowSource* source : sources) {
    aliases.learn_from(source->process());
  }
  std::map<CommId, int> group_numbers;
  for (int source = 0; source < std::ssize(sources); ++source) {
    const Process& process = sources[source]->process();
    SourceOwners& owners = owners_[source];
    owners.first_comm = process.communicators.data();
    const std::set<std::optional<CommId>> adopted = adopted_by(process);
    std::map<std::tuple<int, int, std::optional<int>>, int> own_endpoints;
    for (const Communicator& comm : process.communicators) {
      const CommId id = aliases.canonical(comm.id);
      const int group = group_numbers.try_emplace(id, std::ssize(groups)).first->second;
      if (group == std::ssize(groups)) {
        groups.push_back({.id = id,
                          .adopted = adopted.contains(comm.id),
                          .is_reused = std::ranges::binary_search(run.reused_comms, id)});
      }
      keep_greatest(groups[group].size, valid_rank(comm.size));
      if (groups[group].name.empty()) {
        groups[group].name = comm.name;
      }

      const auto named = std::ranges::find(owners.ranks, comm.global_rank.value_or(kNobody),
                                           [&](int rank) { return ranks[rank].global; });
      const int rank = named == owners.ranks.end() ? owners.ranks.front() : *named;
      const std::optional<int> comm_rank = valid_rank(comm.rank);
      const auto [endpoint, is_new] =
          own_endpoints.try_emplace({group, rank, comm_rank}, endpoints.size());
      if (is_new) {
        endpoints.push_back({.group = group, .rank = rank, .comm_rank = comm_rank});
        groups[group].endpoints.push_back(endpoint->second);
        ranks[rank].endpoints.push_back(endpoint->second);
      }
      owners.by_comm.push_back({.rank = rank, .endpoint = endpoint->second});
    }
  }
  for (ProcessGroup& group : groups) {
    order_members(group);
  }
}

void Layout::order_members(ProcessGroup& group) {
  std::ranges::sort(group.endpoints, {}, [&](int endpoint) {
    return std::tuple(endpoints[endpoint].comm_rank, endpoints[endpoint].rank, endpoint);
  });
  for (int member = 0; member < std::ssize(group.endpoints); ++member) {
    Endpoint& endpoint = endpoints[group.endpoints[member]];
    endpoint.member = member;
    group.hosts.push_back(ranks[endpoint.rank].host);
  }
  sort_unique(group.hosts);
}

void Layout::find_missing_ranks() {
  for (int global = 0; global < ranks_expected; ++global) {
    if (rank_numbered(global) == kNobody) {
      missing_ranks.push_back(global);
    }
  }
}

int Layout::endpoint_in(const ProcessGroup& group, int comm_rank) const {
  const auto rank_at = [&](int endpoint) {
    return endpoints[endpoint].comm_rank.value_or(kNobody);
  };
  if (comm_rank < 0) {
    return kNobody;
  }
  if (comm_rank < std::ssize(group.endpoints) && rank_at(group.endpoints[comm_rank]) == comm_rank) {
    return group.endpoints[comm_rank];
  }
  const auto found = std::ranges::lower_bound(group.endpoints, comm_rank, {}, rank_at);
  return found != group.endpoints.end() && rank_at(*found) == comm_rank ? *found : kNobody;
}

int Layout::rank_numbered(int global) const {
  const auto found = std::ranges::lower_bound(ranks, global, {}, &Rank::global);
  const bool exists = found != ranks.end() && found->global == global;
  return exists ? static_cast<int>(found - ranks.begin()) : kNobody;
}

std::optional<int> Layout::global_in(const ProcessGroup& group, int comm_rank) const {
  if (const int endpoint = endpoint_in(group, comm_rank); endpoint != kNobody) {
    return global_of_endpoint(endpoint);
  }
  // Frameworks cut groups from the world with a fixed stride.
  const auto place = [&](int endpoint) -> std::int64_t {
    return endpoints[endpoint].comm_rank.value_or(0);
  };
  const int first = group.endpoints.front();
  const int last = group.endpoints.back();
  const std::int64_t apart = place(last) - place(first);
  if (!endpoints[first].comm_rank || (apart == 0 && group.size != ranks_expected)) {
    return std::nullopt;
  }
  const std::int64_t stride =
      apart == 0 ? 1 : (global_of_endpoint(last) - global_of_endpoint(first)) / apart;
  const auto predict = [&](std::int64_t at) {
    return global_of_endpoint(first) + (stride * (at - place(first)));
  };
  const bool regular = std::ranges::all_of(group.endpoints, [&](int endpoint) {
    return predict(place(endpoint)) == global_of_endpoint(endpoint);
  });
  const std::int64_t global = predict(comm_rank);
  if (!regular || stride == 0 || global < 0 || global >= ranks_expected) {
    return std::nullopt;
  }
  return static_cast<int>(global);
}

std::vector<int> Layout::globals_of(const ProcessGroup& group) const {
  std::vector<int> globals;
  globals.reserve(group.endpoints.size());
  for (const int endpoint : group.endpoints) {
    globals.push_back(global_of_endpoint(endpoint));
  }
  sort_unique(globals);
  return globals;
}

std::vector<std::string> Layout::hosts_of(std::span<const int> globals) const {
  std::vector<int> numbers;
  for (const int global : globals) {
    if (const int rank = rank_numbered(global); rank != kNobody) {
      numbers.push_back(ranks[rank].host);
    }
  }
  sort_unique(numbers);
  std::vector<std::string> names;
  for (const int host : numbers) {
    if (!hosts[host].empty()) {
      names.push_back(hosts[host]);
    }
  }
  return names;
}

std::string Layout::gpu_fact_of(int rank, std::string_view name) const {
  for (const Fact& known : process_of(rank).facts) {
    if (known.name == name && (!known.device || known.device == ranks[rank].device)) {
      return known.value;
    }
  }
  return {};
}

}  // namespace nccltap::analysis
