#include "analysis/run/mentions.h"

#include "analysis/run/comm_pools.h"

namespace nccltap::analysis {

std::int64_t own_seq(std::int64_t seq) {
  return seq % kCallsOfPooled;
}

CommMention mention_of(const Layout& layout, const ProcessGroup& group) {
  return {.id = group.id,
          .label = group.label,
          .ranks = layout.globals_of(group),
          .size = group.missing() > 0 ? group.size : std::nullopt};
}

CallMention mention_of(const Layout& layout, const KeptCall& call, int group) {
  CallMention mention{.name = call.name,
                      .kind = call.kind,
                      .op = call.op,
                      .status = call.status,
                      .is_barrier = (call.flags & flag::kBarrier) != 0,
                      .replay = call.replay,
                      .bytes = call.bytes};
  if (call.seq) {
    mention.seq = own_seq(*call.seq);
  }
  if (call.peer && call.endpoint != kNobody) {
    mention.peer = call.peer;
    mention.peer_rank = layout.global_in(layout.group_of(call.endpoint), *call.peer);
  }
  if (group != kNobody) {
    mention.comm = mention_of(layout, layout.groups[group]);
  }
  return mention;
}

void locate(const Layout& layout, Finding& finding) {
  const auto add = [&](std::span<const int> globals) {
    for (const int global : globals) {
      if (const int rank = layout.rank_numbered(global); rank != kNobody) {
        finding.locations[global] = {layout.hosts[layout.ranks[rank].host],
                                     layout.ranks[rank].device};
      }
    }
  };
  finding.hosts = layout.hosts_of(finding.ranks);
  add(finding.ranks);
  for (const Party& party : finding.parties) {
    add(party.ranks);
  }
}

std::vector<int> globals_of(const Layout& layout, std::span<const int> ranks) {
  std::vector<int> globals;
  globals.reserve(ranks.size());
  for (const int rank : ranks) {
    globals.push_back(layout.ranks[rank].global);
  }
  sort_unique(globals);
  return globals;
}

}  // namespace nccltap::analysis
