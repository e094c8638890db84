#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "analysis/delay/timelines.h"

namespace nccltap::analysis::delay {

// A point that the host or a stream reached, or where edges merely meet.
struct Node {
  // The predecessor that came last, and the other, which came `slack` earlier.
  int latest = 0;
  int other : 31 = 0;
  // Of a send or a receive.
  bool is_transfer_end : 1 = false;
  float slack = 0;
};

// A node, and when it was reached. Node 0 stands for what was not seen, and never moves.
struct Reached {
  int node = 0;
  double time = kUnseen;
};

inline Reached end_of(const Launch& launch) {
  return {launch.node + 1, launch.end};
}

inline Reached add_node(std::vector<Node>& nodes, double time, Reached one, Reached other) {
  if (other.time > one.time) {
    std::swap(one, other);
  }
  nodes.push_back({.latest = one.node,
                   .other = other.node == 0 ? one.node : other.node,
                   .slack = other.node == 0 ? 0 : static_cast<float>(one.time - other.time)});
  return {static_cast<int>(nodes.size()) - 1, time};
}

inline Reached later_of(std::vector<Node>& nodes, Reached one, Reached other) {
  if (one.node == 0 || other.node == 0 || one.node == other.node) {
    return one.node == 0 ? other : one;
  }
  return add_node(nodes, std::max(one.time, other.time), one, other);
}

}  // namespace nccltap::analysis::delay
