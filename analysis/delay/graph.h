#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/delay/timelines.h"

namespace nccltap::analysis::delay {

// The points that the host or a stream reaches for one launch.
enum class Point : std::uint8_t {
  // On the host.
  sync_call,
  fork_call,
  call,
  join_call,
  returned,
  // On the GPU.
  sync,
  fork,
  arrival,
  join,
  end,
  // Of a send or a receive.
  transfer_end,
  // Where edges merely meet.
  none,
};
inline constexpr int kPoints = static_cast<int>(Point::none);

struct Node {
  // The predecessor that came last, and the other, which came `slack` earlier.
  int latest = 0;
  int other = 0;
  float slack = 0;
  // The time since `latest`: the rank's own work, or at an end the transfer.
  float gap = 0;
  // An index into its rank's steps, and its launch's place in such steps; kNobody if it has none.
  int step = 0;
  int place = kNobody;
  Point point = Point::none;

  [[nodiscard]] bool is_own_work() const { return point < Point::end && place != kNobody; }
  // The same for this point in every such step of every peer.
  [[nodiscard]] int key() const { return (place * kPoints) + static_cast<int>(point); }
};

// What to add to each node's gap.
using Changes = std::vector<float>;

// Everything that was seen to wait for something, over all ranks.
class Graph {
 public:
  // Gives each launch its node, and the arrival of the last member that it waited for.
  explicit Graph(KeptRun& run);

  // How much later each node is reached with those changes. Unless `transfers_wait`, a send or
  // receive finds its peer always ready.
  [[nodiscard]] std::vector<float> replay(const Changes& changes, bool transfers_wait = true) const;

  [[nodiscard]] std::span<const Node> nodes() const { return nodes_; }
  // A rank's nodes reach up to the next one's first.
  [[nodiscard]] int first_node_of(int rank) const { return first_nodes_[rank]; }

 private:
  void add_meeting(std::span<Meetings::Member> members, std::span<Timeline> timelines);
  void add_unseen_meeting(const UnseenMeeting& meeting, std::span<const Timeline> timelines);
  void put_in_order(const Timeline& leader);

  // The first stands for what was not seen, and never moves.
  std::vector<Node> nodes_{Node{}};
  std::vector<int> first_nodes_;
  std::vector<int> order_;
};

}  // namespace nccltap::analysis::delay
