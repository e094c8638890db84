#include "model/global_rank.h"

#include <algorithm>
#include <map>

namespace nccltap {
namespace {

bool is_placed(const Communicator& comm) {
  return comm.rank && comm.size && *comm.rank >= 0 && *comm.rank < *comm.size;
}

bool holds_several_ranks(const Process& process) {
  std::map<CommId, const Communicator*> first_seen;
  for (const Communicator& comm : process.communicators) {
    if (is_placed(comm) && first_seen.emplace(comm.id, &comm).first->second->rank != comm.rank) {
      return true;
    }
  }
  return false;
}

// The earliest wins a tie: the world is usually made first, and its copies may reorder ranks.
void keep_larger(const Communicator*& largest, const Communicator& comm) {
  if (is_placed(comm) && (largest == nullptr || comm.size > largest->size)) {
    largest = &comm;
  }
}

void assign_by_gpu(const Communicator& world, Process& process) {
  std::map<std::optional<int>, const Communicator*> largest_on;
  for (const Communicator& comm : process.communicators) {
    keep_larger(largest_on[comm.device], comm);
  }
  process.rank = world.rank;
  for (Communicator& comm : process.communicators) {
    const bool speaks_for_itself = comm.id == world.id || !comm.device;
    const Communicator* largest = speaks_for_itself ? &comm : largest_on[comm.device];
    if (largest != nullptr && is_placed(*largest)) {
      comm.global_rank = largest->rank;
    }
    if (comm.id == world.id && comm.global_rank) {
      process.rank = std::min(process.rank, comm.global_rank);
    }
  }
}

}  // namespace

void assign_global_ranks(const LauncherRank& launcher, Process& process) {
  const Communicator* world = nullptr;
  for (const Communicator& comm : process.communicators) {
    keep_larger(world, comm);
  }
  process.rank = launcher.rank;
  process.world_size = launcher.world_size;
  if (world == nullptr) {
    return;
  }
  if (holds_several_ranks(process)) {
    process.world_size = world->size;
    assign_by_gpu(*world, process);
    return;
  }
  // One Slurm or MPI task that spawns a worker per GPU hands the same rank to all of them.
  const bool counts_tasks = launcher.world_size && launcher.world_size < world->size;
  if (!launcher.rank || counts_tasks) {
    process.rank = world->rank;
  }
  process.world_size = std::max(launcher.world_size, world->size);
  // The launcher gave no size, and this rank has joined only groups that are smaller than the job.
  if (process.rank >= process.world_size) {
    process.world_size.reset();
  }
  for (Communicator& comm : process.communicators) {
    comm.global_rank = process.rank;
  }
}

}  // namespace nccltap
