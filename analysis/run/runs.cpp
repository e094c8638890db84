#include "analysis/run/runs.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "analysis/numbers/disjoint_sets.h"
#include "analysis/run/rank_numbers.h"
#include "model/comm_aliases.h"
#include "model/numbers.h"

namespace nccltap::analysis {
namespace {

// Heartbeats lag, and hosts' clocks differ.
constexpr std::int64_t kOverlapSlack = 2 * kSecond;

// A process, or a set of them, that holds some places in something shared: ranks of a communicator
// or of a job.
struct RankClaim {
  int process = 0;
  std::vector<int> places;
  std::optional<std::int64_t> start_ns;
  std::optional<std::int64_t> end_ns;
  std::string_view job;
};

std::string_view job_of(const Process& process) {
  return process.find_fact(fact::kJob).value_or("");
}

std::vector<int> ranks_of(const Process& process) {
  std::vector<int> ranks;
  for (const Communicator& comm : process.communicators) {
    if (comm.global_rank && comm.global_rank != process.rank) {
      ranks.push_back(*comm.global_rank);
    }
  }
  if (process.rank) {
    ranks.push_back(*process.rank);
  }
  sort_unique(ranks);
  return ranks;
}

RankClaim claim_of(int index, const Process& process) {
  return {.process = index,
          .start_ns = plausible(process.start_ns),
          .end_ns = plausible(process.heartbeat_ns),
          .job = job_of(process)};
}

bool any_place_taken_twice(const std::vector<RankClaim>& claims) {
  std::vector<int> places;
  for (const RankClaim& claim : claims) {
    places.insert(places.end(), claim.places.begin(), claim.places.end());
  }
  std::ranges::sort(places);
  return std::ranges::adjacent_find(places) != places.end();
}

// Goes through the claims in time, and begins a new attempt at one that cannot belong to the last.
void join_by_attempt(std::vector<RankClaim>& claims, DisjointSets& sets) {
  std::ranges::stable_sort(
      claims, {}, [](const RankClaim& claim) { return std::tie(claim.job, claim.start_ns); });
  const RankClaim* first = nullptr;
  std::set<int> taken;
  constexpr std::int64_t kNotKnown = -1;
  std::int64_t end_ns = kNotKnown;
  for (const RankClaim& claim : claims) {
    const bool clashes =
        std::ranges::any_of(claim.places, [&](int place) { return taken.contains(place); });
    const bool too_late = end_ns != kNotKnown && claim.start_ns > end_ns + kOverlapSlack;
    if (first == nullptr || clashes || too_late || claim.job != first->job) {
      first = &claim;
      taken.clear();
      end_ns = kNotKnown;
    }
    sets.join(first->process, claim.process);
    taken.insert(claim.places.begin(), claim.places.end());
    end_ns = std::max(end_ns, claim.end_ns.value_or(kNotKnown));
  }
}

// Times decide only where they must, since a host's clock can be wrong by any amount.
void join_claimants(std::vector<RankClaim>& claims, DisjointSets& sets) {
  if (any_place_taken_twice(claims)) {
    join_by_attempt(claims, sets);
    return;
  }
  for (const RankClaim& claim : claims) {
    sets.join(claims.front().process, claim.process);
  }
}

void join_by_communicator(std::span<RowSource* const> sources, DisjointSets& sets) {
  CommAliases aliases;
  for (const RowSource* source : sources) {
    aliases.learn_from(source->process());
  }
  std::vector<RankClaim> processes;
  // The communicator, the process, and its place there.
  std::vector<std::tuple<CommId, int, int>> endpoints;
  constexpr int kNoPlace = std::numeric_limits<int>::min();
  for (int index = 0; index < std::ssize(sources); ++index) {
    const Process& process = sources[index]->process();
    processes.push_back(claim_of(index, process));
    for (const Communicator& comm : process.communicators) {
      // Without a rank in the communicator, the global one tells its members apart as well.
      endpoints.emplace_back(aliases.canonical(comm.id), index,
                             comm.rank.value_or(process.rank.value_or(kNoPlace)));
    }
  }
  sort_unique(endpoints);
  for (auto endpoint = endpoints.begin(); endpoint != endpoints.end();) {
    std::vector<RankClaim> claims;
    for (const CommId id = std::get<0>(*endpoint);
         endpoint != endpoints.end() && std::get<0>(*endpoint) == id; ++endpoint) {
      const auto [comm, process, place] = *endpoint;
      if (claims.empty() || claims.back().process != process) {
        claims.push_back(processes[process]);
      }
      if (place != kNoPlace) {
        claims.back().places.push_back(place);
      }
    }
    join_claimants(claims, sets);
  }
}

// Joins the parts of a job that share no communicator: its launcher names it, or else they are
// different ranks of the same world at the same time.
void join_by_job(std::span<RowSource* const> sources, DisjointSets& sets) {
  using JobKey = std::pair<std::string_view, std::optional<int>>;
  std::map<JobKey, std::map<int, RankClaim>> parts_of;
  for (int index = 0; index < std::ssize(sources); ++index) {
    const Process& process = sources[index]->process();
    const RankClaim own = claim_of(index, process);
    const JobKey job{own.job, own.job.empty() ? process.world_size : std::nullopt};
    if (job.first.empty() && (!job.second || !process.rank)) {
      continue;
    }
    RankClaim& part = parts_of[job].try_emplace(sets.root_of(index), own).first->second;
    const std::vector<int> ranks = ranks_of(process);
    part.places.insert(part.places.end(), ranks.begin(), ranks.end());
    keep_least(part.start_ns, own.start_ns);
    keep_greatest(part.end_ns, own.end_ns);
  }
  for (auto& [job, parts] : parts_of) {
    std::vector<RankClaim> claims;
    for (auto& [root, part] : parts) {
      sort_unique(part.places);
      claims.push_back(std::move(part));
    }
    if (job.first.empty()) {
      join_by_attempt(claims, sets);
    } else {
      join_claimants(claims, sets);
    }
  }
}

// The runs are in order of time.
void find_reused_communicators(std::vector<Run>& runs) {
  std::map<CommId, const Run*> first_with;
  for (Run& run : runs) {
    for (const RowSource* source : run.sources) {
      for (const Communicator& comm : source->process().communicators) {
        if (first_with.try_emplace(comm.id, &run).first->second != &run) {
          run.reused_comms.push_back(comm.id);
        }
      }
    }
    sort_unique(run.reused_comms);
  }
}

void describe(Run& run) {
  settle_rank_numbers(run.sources);
  std::ranges::stable_sort(run.sources, {}, [](const RowSource* source) {
    const Process& process = source->process();
    return std::tie(process.rank, process.host, process.pid);
  });
  std::set<int> ranks;
  std::set<std::string_view> hosts;
  for (const RowSource* source : run.sources) {
    const Process& process = source->process();
    const std::vector<int> held = ranks_of(process);
    ranks.insert(held.begin(), held.end());
    run.ranks_found += held.empty() ? 1 : 0;
    run.ranks_expected = std::max(run.ranks_expected, process.world_size.value_or(0));
    hosts.insert(process.host);
    keep_least(run.start_ns, process.start_ns);
    keep_greatest(run.end_ns, process.heartbeat_ns);
    if (run.job.empty()) {
      run.job = job_of(process);
    }
    if (run.program.empty()) {
      run.program = process.find_fact(fact::kProgram).value_or("");
    }
  }
  hosts.erase("");
  run.hosts = static_cast<int>(hosts.size());
  run.ranks_found += static_cast<int>(ranks.size());
  const int least_size = ranks.empty() ? 0 : *ranks.rbegin() + 1;
  run.ranks_expected = std::max({run.ranks_expected, run.ranks_found, least_size});
}

}  // namespace

std::vector<Run> find_runs(std::span<RowSource* const> sources) {
  DisjointSets sets(sources.size());
  join_by_communicator(sources, sets);
  join_by_job(sources, sets);

  std::map<int, Run> by_root;
  for (int index = 0; index < std::ssize(sources); ++index) {
    by_root[sets.root_of(index)].sources.push_back(sources[index]);
  }
  std::vector<Run> runs;
  for (auto& [root, run] : by_root) {
    describe(run);
    runs.push_back(std::move(run));
  }
  std::ranges::stable_sort(runs, {}, &Run::start_ns);
  if (runs.size() > 1) {
    find_reused_communicators(runs);
  }
  return runs;
}

}  // namespace nccltap::analysis
