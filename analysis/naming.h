#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/arithmetic.h"
#include "analysis/layout.h"
#include "analysis/scan.h"

// How the findings' sentences refer to the parts of a run.
namespace nccltap::analysis {

// "#7", as its own communicator counts, also in a pool.
[[nodiscard]] std::string seq_text(std::int64_t seq);

// "rank 3 (host node1, GPU 3)", "ranks 8-15 (host node2)". The ranks are global, and ascending.
[[nodiscard]] std::string who_text(const Layout& layout, std::span<const int> ranks);
// "communicator c0123456789abcdef (ranks 0-7)", with its name if it has one.
[[nodiscard]] std::string comm_text(const Layout& layout, const Group& group);
// "AllReduce #12 of 4 MiB", "Send #3 to rank 5".
[[nodiscard]] std::string operation_text(const Layout& layout, const KeptCall& call);
// The global ranks, ascending, of the Layout's ranks for which that holds.
template <typename Predicate>
[[nodiscard]] std::vector<int> globals_where(const Layout& layout, const Predicate& holds) {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    if (holds(rank)) {
      ranks.push_back(layout.ranks[rank].global);
    }
  }
  sort_unique(ranks);
  return ranks;
}
// `one` for a single rank, and `several` otherwise.
[[nodiscard]] inline std::string agree(std::span<const int> ranks, const char* one,
                                       const char* several) {
  return ranks.size() == 1 ? one : several;
}

}  // namespace nccltap::analysis
