#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "analysis/delay/node.h"

namespace nccltap::analysis::delay {

// What to add to each node's gap.
using Changes = std::vector<float>;

// Everything that was seen to wait for something, over all ranks.
class Graph {
 public:
  // Gives each launch its node, and the arrival of the last member that it waited for.
  Graph(KeptRun& run, int workers);

  // How much later each node is reached with those changes. Unless `transfers_wait`, a send or
  // receive finds its peer always ready.
  [[nodiscard]] std::vector<float> replay(Changes changes, bool transfers_wait = true) const;

  // The predecessor that the node waited for the longest, or 0.
  [[nodiscard]] int latest_before(int node) const { return nodes_[node].latest; }
  // kNobody for a node at which several ranks' edges meet.
  [[nodiscard]] int rank_of(int node) const;

  [[nodiscard]] std::size_t size() const { return nodes_.size(); }

 private:
  void add_rank(Timeline& timeline, std::span<const Node> own);
  void add_meeting(std::span<const Meetings::Member> members, std::span<Timeline> timelines);
  void add_unseen_meeting(const UnseenMeeting& meeting, std::span<const Timeline> timelines);
  void put_in_order(const Timeline& leader);

  std::vector<Node> nodes_{Node{}};
  std::vector<int> order_;
  // Each rank's nodes are in a row. The key is the one after its last.
  std::map<int, int> ranks_by_end_;
};

}  // namespace nccltap::analysis::delay
