#include "analysis/missed_calls.h"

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
  const Layout& layout = study_.layout;
  if (ended.kind == EntryKind::collective && ended.needs_everyone()) {
    for (const int seat : layout.groups[match.group].seats) {
      add_if_missed(seat, study_.scan.seats[seat].collectives, ended);
    }
  } else if (ended.kind == EntryKind::transfer && ended.arguments.op() == Op::recv) {
    const std::map<int, PeerScan>& peers = study_.scan.seats[ended.peer_seat].peers;
    const auto sender = peers.find(layout.seats[ended.seat].comm_rank.value_or(kNobody));
    add_if_missed(ended.peer_seat, sender == peers.end() ? Reach{} : sender->second.sent, ended);
  }
}

void MissedCalls::add_if_missed(int seat, const Reach& reach, const Entry& ended) {
  const int rank = study_.layout.seats[seat].rank;
  const RankScan& scanned = study_.scan.ranks[rank];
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
