#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/evidence.h"
#include "analysis/run/runs.h"
#include "model/row.h"

// Numbers a run's ranks, communicators and hosts densely, so that the passes over the rows can use
// arrays. Inside the analysis a "rank" or an "endpoint" is an index into these, and only
// Rank::global is what the user sees.
namespace nccltap::analysis {

inline constexpr int kNobody = -1;

struct Rank {
  int global = 0;
  int source = 0;
  int host = 0;
  std::optional<int> device;
  std::vector<int> endpoints;
};

// One rank's place in one communicator.
struct Endpoint {
  int group = 0;
  // Its index in ProcessGroup::endpoints.
  int member = 0;
  int rank = 0;
  std::optional<int> comm_rank;
};

// A communicator, over all of its ranks that were found.
struct ProcessGroup {
  CommId id = 0;
  std::string name;
  CommLabel label;
  std::optional<int> size;
  // In the communicator's order.
  std::vector<int> endpoints;
  std::vector<int> hosts;
  // Its creation was not seen, so its other members know it by other ids.
  bool adopted = false;
  // An earlier run had a communicator with this id.
  bool is_reused = false;

  [[nodiscard]] int missing() const {
    return size && *size > std::ssize(endpoints) ? *size - static_cast<int>(endpoints.size()) : 0;
  }
};

struct RowOwner {
  int rank = 0;
  int endpoint = kNobody;
};

class Layout {
 public:
  explicit Layout(const Run& run);

  [[nodiscard]] RowOwner owner_of(int source, const Row& row) const {
    const SourceOwners& owners = owners_[source];
    return row.comm == nullptr ? RowOwner{.rank = owners.ranks.front()}
                               : owners.by_comm[row.comm - owners.first_comm];
  }
  [[nodiscard]] std::span<const int> ranks_of(int source) const { return owners_[source].ranks; }
  [[nodiscard]] const Process& process_of(int rank) const {
    return sources[ranks[rank].source]->process();
  }
  [[nodiscard]] const ProcessGroup& group_of(int endpoint) const {
    return groups[endpoints[endpoint].group];
  }
  [[nodiscard]] int global_of_endpoint(int endpoint) const {
    return ranks[endpoints[endpoint].rank].global;
  }

  // kNobody where there is no file of it.
  [[nodiscard]] int endpoint_in(const ProcessGroup& group, int comm_rank) const;
  [[nodiscard]] int rank_numbered(int global) const;
  // The global rank of a member with or without an endpoint, as far as the others' ranks imply it.
  [[nodiscard]] std::optional<int> global_in(const ProcessGroup& group, int comm_rank) const;

  // The global ranks of a group's members, ascending.
  [[nodiscard]] std::vector<int> globals_of(const ProcessGroup& group) const;
  // The hosts of those global ranks, as far as known.
  [[nodiscard]] std::vector<std::string> hosts_of(std::span<const int> globals) const;
  // A fact about the rank's own GPU, or nothing.
  [[nodiscard]] std::string gpu_fact_of(int rank, std::string_view name) const;

  std::vector<RowSource*> sources;
  // By global rank.
  std::vector<Rank> ranks;
  std::vector<Endpoint> endpoints;
  std::vector<ProcessGroup> groups;
  // A process whose host is unknown has a nameless one of its own.
  std::vector<std::string> hosts;
  int ranks_expected = 0;
  std::vector<int> missing_ranks;
  bool has_unreadable_files = false;

 private:
  struct SourceOwners {
    const Communicator* first_comm = nullptr;
    std::vector<RowOwner> by_comm;
    std::vector<int> ranks;
  };

  void number_ranks();
  void number_endpoints(const Run& run);
  void order_members(ProcessGroup& group);
  void find_missing_ranks();

  std::vector<SourceOwners> owners_;
};

}  // namespace nccltap::analysis
