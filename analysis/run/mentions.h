#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/finding.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/layout.h"
#include "analysis/run/scan.h"

// From the analysis's own numbers to what a finding keeps, which must outlive the run's files.
namespace nccltap::analysis {

// As its own communicator counts, also in a pool.
[[nodiscard]] std::int64_t own_seq(std::int64_t seq);
[[nodiscard]] CommMention mention_of(const Layout& layout, const ProcessGroup& group);
// `group` may be kNobody.
[[nodiscard]] CallMention mention_of(const Layout& layout, const KeptCall& call, int group);
// Fills in the hosts and locations of its ranks.
void locate(const Layout& layout, Finding& finding);

// These give global ranks, ascending, for the Layout's.
[[nodiscard]] std::vector<int> globals_of(const Layout& layout, std::span<const int> ranks);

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

}  // namespace nccltap::analysis
