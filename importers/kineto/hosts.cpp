#include "importers/kineto/hosts.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "model/numbers.h"

namespace nccltap::importers {
namespace {

// By communicator and seq.
using Ends = std::map<std::pair<CommId, std::int64_t>, std::int64_t>;

Ends ends_of(const KinetoTrace& trace) {
  std::vector<CommId> ids(trace.groups.size());
  std::ranges::transform(trace.groups, ids.begin(),
                         [](const TorchGroup& group) { return group.id(0); });
  Ends ends;
  for (const TracedKernel& kernel : trace.kernels) {
    if (kernel.kind == Kind::coll && kernel.group && kernel.seq) {
      ends[{ids[*kernel.group], *kernel.seq}] = kernel.end_ns;
    }
  }
  return ends;
}

// Whether most of the collectives that both took part in end at the same reading.
bool show_one_clock(const Ends& one, const Ends& other) {
  constexpr std::int64_t kTogetherNs = 5 * kMicrosecond;
  constexpr int kFewestTogether = 3;
  int shared = 0;
  int together = 0;
  for (const auto& [operation, end_ns] : one) {
    if (const auto found = other.find(operation); found != other.end()) {
      ++shared;
      together += std::abs(found->second - end_ns) <= kTogetherNs ? 1 : 0;
    }
  }
  return together >= kFewestTogether && 2 * together > shared;
}

}  // namespace

void name_shared_hosts(std::span<KinetoTrace> traces) {
  // Launchers give a host's GPU 0 to its lowest rank.
  std::map<int, std::vector<KinetoTrace*>> by_lowest_rank;
  for (KinetoTrace& trace : traces) {
    const int rank = trace.header.rank.value_or(-1);
    const int device = trace.kernels.empty() ? -1 : trace.kernels.front().device.value_or(-1);
    if (trace.header.host.empty() && device >= 0 && device <= rank) {
      by_lowest_rank[rank - device].push_back(&trace);
    }
  }
  for (const auto& [lowest_rank, neighbours] : by_lowest_rank) {
    KinetoTrace& first = *neighbours.front();
    const Ends first_ends = ends_of(first);
    for (KinetoTrace* other : neighbours) {
      if (other != &first && show_one_clock(first_ends, ends_of(*other))) {
        first.header.host = other->header.host = "host-of-rank-" + std::to_string(lowest_rank);
      }
    }
  }
}

}  // namespace nccltap::importers
