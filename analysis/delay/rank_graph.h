#pragma once

#include <cstddef>
#include <vector>

#include "analysis/delay/node.h"

namespace nccltap::analysis::delay {

// Seldom more, with its part of the meetings.
[[nodiscard]] inline std::size_t most_nodes_of(const Timeline& timeline) {
  return (timeline.launches.size() * 6) + (timeline.waits.size() * 8);
}

// What one rank's host and streams waited for among themselves. Gives each launch its node,
// and the timeline its gaps.
[[nodiscard]] std::vector<Node> graph_of(Timeline& timeline);

}  // namespace nccltap::analysis::delay
