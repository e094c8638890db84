#include "analysis/faults/missed_calls.h"

#include <algorithm>

namespace nccltap::analysis {

void MissedCalls::add(const Match& match) {
  if (match.whole || !match.of_any.timed) {
    return;
  }
  const Entry& ended =
      *std::ranges::find_if(match.members, [](const Entry& member) { return member.traits.timed; });
  if (ended.replay != 0) {
    return;
  }
  const Layout& layout = job_.layout;
  if (ended.kind == EntryKind::collective && ended.needs_everyone()) {
    for (const int endpoint : layout.groups[match.group].endpoints) {
      add_if_missed(endpoint, job_.scan.endpoints[endpoint].collectives, ended);
    }
  } else if (ended.kind == EntryKind::transfer && ended.arguments.op() == Op::recv) {
    const std::map<int, PeerScan>& peers = job_.scan.endpoints[ended.peer_endpoint].peers;
    const auto sender = peers.find(layout.endpoints[ended.endpoint].comm_rank.value_or(kNobody));
    add_if_missed(ended.peer_endpoint, sender == peers.end() ? Reach{} : sender->second.sent,
                  ended);
  }
}

void MissedCalls::add_if_missed(int endpoint, const Reach& reach, const Entry& ended) {
  const int rank = job_.layout.endpoints[endpoint].rank;
  const RankScan& scanned = job_.scan.ranks[rank];
  if (reach.last_seq >= ended.seq || scanned.may_lack_its_last_calls || scanned.paused_until_ns) {
    return;
  }
  const std::lock_guard lock(mutex_);
  spans_[rank] = {std::min(spans_[rank].first, ended.end), std::max(spans_[rank].last, ended.end)};
}

std::optional<double> MissedCalls::span_ns(int rank) const {
  const Span& span = spans_[rank];
  return span.first <= span.last ? std::optional(span.last - span.first) : std::nullopt;
}

}  // namespace nccltap::analysis
