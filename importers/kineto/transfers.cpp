#include "importers/kineto/transfers.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "importers/kineto/alignment.h"

namespace nccltap::importers {
namespace {

// A group's name and a seq.
using Landmark = std::optional<std::pair<std::string_view, std::int64_t>>;

// For each transfer, the last matched collective before it that the peer takes part in too.
std::vector<Landmark> landmarks_of(const TracedChannel::End& end, const KinetoTrace& peer) {
  std::vector<bool> is_shared;
  is_shared.reserve(end.trace->groups.size());
  for (const TorchGroup& group : end.trace->groups) {
    is_shared.push_back(group.position_of(peer.header.rank.value_or(-1)).has_value());
  }
  std::vector<Landmark> landmarks;
  Landmark latest;
  for (const TracedKernel& kernel : end.trace->kernels) {
    const auto group = kernel.group.value_or(0);
    if (kernel.kind == Kind::coll && kernel.seq && kernel.group && is_shared[group]) {
      latest.emplace(end.trace->groups[group].name, kernel.seq.value_or(0));
    } else if (landmarks.size() < end.kernels.size() && &kernel == end.kernels[landmarks.size()]) {
      landmarks.push_back(latest);
    }
  }
  return landmarks;
}

bool follow_the_same_collectives(const TracedChannel& channel) {
  const std::vector<Landmark> landmarks = landmarks_of(channel.sender, *channel.receiver.trace);
  return landmarks.back() && landmarks == landmarks_of(channel.receiver, *channel.sender.trace);
}

bool holds_the_same_transfers(const TracedChannel& channel) {
  const KernelSeries sends = channel.sender.kernels;
  const KernelSeries receives = channel.receiver.kernels;
  const auto are_alike = [](const TracedKernel* send, const TracedKernel* receive) {
    const bool steps_differ = send->step && receive->step && send->step != receive->step;
    return !steps_differ && could_be_one_operation(*send, *receive);
  };
  const auto overlap = [](const TracedKernel* send, const TracedKernel* receive) {
    return send->start_ns <= receive->end_ns && receive->start_ns <= send->end_ns;
  };
  return std::ranges::equal(sends, receives, are_alike) &&
         (cover_the_same_steps(sends, receives) || std::ranges::equal(sends, receives, overlap) ||
          follow_the_same_collectives(channel));
}

}  // namespace

void pair_transfers(const TracedChannel& channel) {
  if (!holds_the_same_transfers(channel)) {
    return;
  }
  for (const TracedChannel::End* end : {&channel.sender, &channel.receiver}) {
    std::int64_t seq = 0;
    for (TracedKernel* kernel : end->kernels) {
      kernel->seq = seq++;
    }
  }
}

}  // namespace nccltap::importers
