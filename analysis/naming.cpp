#include "analysis/naming.h"

#include <vector>

#include "analysis/comm_pools.h"
#include "analysis/wording.h"

namespace nccltap::analysis {
namespace {

// "host node1, GPU 3", as far as known.
std::string place_text(const Layout& layout, int global) {
  const int rank = layout.rank_numbered(global);
  if (rank == kNobody) {
    return {};
  }
  const std::string& host = layout.hosts[layout.ranks[rank].host];
  std::string text = host.empty() ? "" : "host " + host;
  if (const std::optional<int> device = layout.ranks[rank].device) {
    text += (text.empty() ? "GPU " : ", GPU ") + std::to_string(*device);
  }
  return text;
}

}  // namespace

std::string who_text(const Layout& layout, std::span<const int> ranks) {
  constexpr std::size_t kMostPlacedOneByOne = 3;
  if (ranks.size() > kMostPlacedOneByOne) {
    const std::vector<std::string> hosts = layout.hosts_of(ranks);
    const std::string label = hosts.size() == 1 ? " (host " : " (hosts ";
    return ranks_text(ranks) + (hosts.empty() ? "" : label + list_text(hosts) + ')');
  }
  std::vector<std::string> each;
  for (const int rank : ranks) {
    const std::string place = place_text(layout, rank);
    each.push_back(std::to_string(rank) + (place.empty() ? "" : " (" + place + ')'));
  }
  return agree(ranks, "rank ", "ranks ") + list_text(each);
}

std::string comm_text(const Layout& layout, const Group& group) {
  const std::string name = group.name.empty() ? name_of_comm(group.id) : group.name;
  const std::string members = group.missing() > 0 ? count_text(group.size.value_or(0), "rank")
                                                  : ranks_text(layout.globals_of(group));
  return "communicator " + name + " (" + members + ')';
}

std::string seq_text(std::int64_t seq) {
  return '#' + std::to_string(seq % kCallsOfPooled);
}

std::string operation_text(const Layout& layout, const KeptCall& call) {
  const bool is_barrier = (call.flags & flag::kBarrier) != 0;
  std::string text = call.name.empty() ? "an operation" : call.name;
  if (is_barrier) {
    text = "Barrier";
  }
  if (call.seq) {
    text += ' ' + seq_text(*call.seq);
  }
  if (call.replay) {
    text += " (replay " + std::to_string(*call.replay) + ')';
  }
  if (call.bytes && !is_barrier) {
    text += " of " + bytes_text(*call.bytes);
  }
  if (call.peer && call.seat != kNobody) {
    const std::optional<int> peer = layout.global_in(layout.group_of(call.seat), *call.peer);
    text += call.op == Op::recv || call.op == Op::wait_signal ? " from " : " to ";
    text += peer ? "rank " + std::to_string(*peer) : "peer " + std::to_string(*call.peer);
  }
  return text;
}

}  // namespace nccltap::analysis
