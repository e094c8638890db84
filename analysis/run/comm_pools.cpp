#include "analysis/run/comm_pools.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "model/comm_aliases.h"
#include "model/gone_communicators.h"
#include "model/hash.h"

namespace nccltap::analysis {
namespace {

constexpr std::string_view kPoolName = "short-lived";

// Where a communicator's rows go.
struct Destination {
  // Into the communicators that the analysis sees.
  std::int32_t comm = 0;
  // Its position in its pool.
  std::optional<std::int32_t> turn;
};

// What the analysis sees of one process's communicators.
struct Pooling {
  std::vector<Communicator> communicators;
  // For each of its own.
  std::vector<Destination> destinations;
};

class PooledSource final : public RowSource {
 public:
  PooledSource(RowSource& rows, Pooling pooling)
      : rows_(rows), process_(rows.process()), destinations_(std::move(pooling.destinations)) {
    process_.communicators = std::move(pooling.communicators);
  }

  [[nodiscard]] const Process& process() const override { return process_; }
  void rewind() override { rows_.rewind(); }
  void for_each_mark(const MarkVisitor& visit) const override { rows_.for_each_mark(visit); }
  [[nodiscard]] HostSamples samples() const override { return rows_.samples(); }

  [[nodiscard]] const Row* next() override {
    const Row* const original = rows_.next();
    if (original == nullptr || original->comm == nullptr) {
      return original;
    }
    const Destination to = destinations_[original->comm - rows_.process().communicators.data()];
    row_ = *original;
    row_.comm = &process_.communicators[to.comm];
    if (to.turn && row_.seq) {
      row_.seq = (*to.turn * kCallsOfPooled) + (*row_.seq & (kCallsOfPooled - 1));
    }
    // The job went on, so nobody is left waiting there.
    if (to.turn && row_.status == Status::aborted) {
      row_.status = Status::issued;
    }
    return &row_;
  }

 private:
  RowSource& rows_;
  Process process_;
  std::vector<Destination> destinations_;
  Row row_;
};

// A communicator that is long gone on some member.
struct PoolCandidate {
  // The same for the same ranks in the same order.
  std::uint64_t members = 0;
  std::int32_t turn = -1;
  bool is_gone_on_all = true;
};

using Candidates = std::unordered_map<CommId, PoolCandidate>;

Candidates find_candidates(const Run& run, const CommAliases& aliases) {
  Candidates candidates;
  for (const RowSource* source : run.sources) {
    const std::vector<bool> is_long_gone = find_long_gone(source->process());
    for (std::size_t index = 0; index < is_long_gone.size(); ++index) {
      if (is_long_gone[index]) {
        candidates.try_emplace(aliases.canonical(source->process().communicators[index].id));
      }
    }
  }
  for (std::size_t source = 0; source < run.sources.size() && !candidates.empty(); ++source) {
    const Process& process = run.sources[source]->process();
    const std::vector<bool> is_long_gone = find_long_gone(process);
    for (std::size_t index = 0; index < is_long_gone.size(); ++index) {
      const Communicator& comm = process.communicators[index];
      if (const auto found = candidates.find(aliases.canonical(comm.id));
          found != candidates.end()) {
        std::uint64_t member = source;
        for (const std::optional<int> number : {comm.global_rank, comm.rank, comm.size}) {
          member = hash_combine(member, static_cast<std::uint64_t>(number.value_or(-1)));
        }
        found->second.members += member;
        found->second.is_gone_on_all = found->second.is_gone_on_all && is_long_gone[index];
      }
    }
  }
  std::erase_if(candidates, [](const auto& known) { return !known.second.is_gone_on_all; });
  return candidates;
}

// One for each source, or none if nothing is pooled.
std::vector<Pooling> fill_pools(const Run& run, std::map<CommId, std::vector<CommId>>& pools) {
  CommAliases aliases;
  for (const RowSource* source : run.sources) {
    aliases.learn_from(source->process());
  }
  Candidates candidates = find_candidates(run, aliases);
  std::vector<Pooling> poolings(candidates.empty() ? 0 : run.sources.size());
  std::unordered_map<std::uint64_t, CommId> pool_of_members;
  for (std::size_t source = 0; source < poolings.size(); ++source) {
    auto& [communicators, destinations] = poolings[source];
    std::map<std::pair<CommId, std::optional<int>>, std::int32_t> endpoints_in_pools;
    for (Communicator comm : run.sources[source]->process().communicators) {
      const auto next = static_cast<std::int32_t>(communicators.size());
      Destination& to = destinations.emplace_back(Destination{.comm = next});
      if (const auto found = candidates.find(aliases.canonical(comm.id));
          found != candidates.end()) {
        auto& [id, candidate] = *found;
        comm.id = pool_of_members.try_emplace(candidate.members, id).first->second;
        comm.name = kPoolName;
        if (std::vector<CommId>& pool = pools[comm.id]; candidate.turn < 0) {
          candidate.turn = static_cast<std::int32_t>(pool.size());
          pool.push_back(id);
        }
        to = {.comm = endpoints_in_pools.try_emplace({comm.id, comm.rank}, next).first->second,
              .turn = candidate.turn};
      }
      if (to.comm == next) {
        communicators.push_back(std::move(comm));
      }
    }
  }
  return poolings;
}

}  // namespace

CommPools::CommPools(const Run& run) : run_(run) {
  std::vector<Pooling> poolings = fill_pools(run, pools_);
  for (std::size_t source = 0; source < poolings.size(); ++source) {
    sources_.push_back(
        std::make_unique<PooledSource>(*run.sources[source], std::move(poolings[source])));
    run_.sources[source] = sources_.back().get();
  }
}

void CommPools::explain(Result& result) const {
  for (Finding& finding : result.findings) {
    const auto pool = finding.comm ? pools_.find(*finding.comm) : pools_.end();
    const std::int64_t seq = finding.seq.value_or(-1);
    if (pool != pools_.end() && seq >= 0 && seq / kCallsOfPooled < std::ssize(pool->second)) {
      const CommId id = pool->second[seq / kCallsOfPooled];
      finding.is_in_pool = true;
      finding.comm = id;
      finding.seq = seq % kCallsOfPooled;
    }
  }
  std::int64_t pooled = 0;
  for (const auto& [id, pool] : pools_) {
    pooled += std::ssize(pool);
  }
  if (pooled > 0) {
    result.notes.push_back(
        {.topic = NoteTopic::pooled_comms, .names = {std::string(kPoolName)}, .count = pooled});
  }
}

}  // namespace nccltap::analysis
