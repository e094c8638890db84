#include "analysis/run/rank_numbers.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

// One rank of a process.
struct Worker {
  Process* process = nullptr;
  std::vector<Communicator*> communicators;
  int number = 0;
};

std::map<std::optional<int>, std::vector<Communicator*>> by_claimed_rank(Process& process) {
  std::map<std::optional<int>, std::vector<Communicator*>> held{{process.rank, {}}};
  for (Communicator& comm : process.communicators) {
    held[comm.global_rank ? comm.global_rank : process.rank].push_back(&comm);
  }
  return held;
}

// A process that took the place of a dead one may rightly have its rank.
bool two_live_ones_share_a_rank(std::span<RowSource* const> sources) {
  std::vector<std::tuple<int, std::int64_t, std::int64_t>> lives;
  for (const RowSource* source : sources) {
    const Process& process = source->process();
    std::set<std::optional<int>> ranks{process.rank};
    for (const Communicator& comm : process.communicators) {
      ranks.insert(comm.global_rank);
    }
    for (const std::optional<int> rank : ranks) {
      if (rank) {
        lives.emplace_back(*rank, process.start_ns.value_or(0),
                           process.heartbeat_ns.value_or(kImplausible));
      }
    }
  }
  std::ranges::sort(lives);
  const auto overlap = [](const auto& first, const auto& second) {
    return std::get<0>(first) == std::get<0>(second) && std::get<1>(second) <= std::get<2>(first);
  };
  return std::ranges::adjacent_find(lives, overlap) != lives.end();
}

// By their ranks in the first of the largest communicators that all are in, if there is one.
bool number_by_world(std::vector<Worker>& workers, int& world_size) {
  std::map<CommId, std::set<int>> ranks_in;
  for (const Worker& worker : workers) {
    for (const Communicator* comm : worker.communicators) {
      if (comm->rank && comm->rank >= 0 && comm->rank < comm->size) {
        ranks_in[comm->id].insert(*comm->rank);
      }
    }
  }
  const Communicator* world = nullptr;
  for (const Communicator* comm : workers.front().communicators) {
    if (ranks_in[comm->id].size() == workers.size() &&
        (world == nullptr || comm->size > world->size)) {
      world = comm;
    }
  }
  if (world == nullptr) {
    return false;
  }
  for (Worker& worker : workers) {
    const auto own = std::ranges::find(worker.communicators, world->id, &Communicator::id);
    if (own == worker.communicators.end()) {
      return false;
    }
    worker.number = (*own)->rank.value_or(0);
  }
  world_size = world->size.value_or(0);
  return true;
}

// Host by host and GPU by GPU, as frameworks do. Earlier ranks come earlier in communicators too,
// which orders the hosts, and the workers that each call their GPU 0.
void number_by_place(std::vector<Worker>& workers) {
  const auto depth_of = [](const Worker& worker) {
    std::int64_t sum = 0;
    for (const Communicator* comm : worker.communicators) {
      sum += comm->rank.value_or(0);
    }
    return sum;
  };
  std::map<std::string_view, std::optional<std::int64_t>> depth_of_host;
  for (const Worker& worker : workers) {
    keep_least(depth_of_host[worker.process->host], std::optional(depth_of(worker)));
  }
  using SortKey =
      std::tuple<std::optional<std::int64_t>, std::string_view, std::optional<int>,
                 std::optional<std::string_view>, std::int64_t, std::optional<std::int64_t>>;
  std::multimap<SortKey, Worker*> in_order;
  for (Worker& worker : workers) {
    const Process& process = *worker.process;
    const std::optional<int> device =
        worker.communicators.empty() ? std::nullopt : worker.communicators.front()->device;
    in_order.emplace(SortKey{depth_of_host[process.host], process.host, device,
                             process.find_fact(fact::kGpuBus), depth_of(worker), process.pid},
                     &worker);
  }
  int next = 0;
  for (const auto& [place, worker] : in_order) {
    worker->number = next++;
  }
}

}  // namespace

void settle_rank_numbers(std::span<RowSource* const> sources) {
  if (!two_live_ones_share_a_rank(sources)) {
    return;
  }
  std::vector<Worker> workers;
  for (RowSource* source : sources) {
    // In place, since rows point to its communicators, and every output must have the new numbers.
    auto& process = const_cast<Process&>(source->process());
    for (auto& [claimed, communicators] : by_claimed_rank(process)) {
      workers.push_back({&process, std::move(communicators)});
    }
  }
  int world_size = static_cast<int>(workers.size());
  if (!number_by_world(workers, world_size)) {
    number_by_place(workers);
  }
  for (const Worker& worker : workers) {
    worker.process->rank.reset();
  }
  for (const Worker& worker : workers) {
    keep_least(worker.process->rank, std::optional(worker.number));
    worker.process->world_size = world_size;
    for (Communicator* comm : worker.communicators) {
      comm->global_rank = worker.number;
    }
  }
}

}  // namespace nccltap::analysis
