#include "analysis/run/gaps.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "model/program_facts.h"

namespace nccltap::analysis {

GapFinder::GapFinder(const Layout& layout, const Scan& scan, int source) {
  const Process& process = layout.sources[source]->process();
  // A call that races with either end of a pause may have its row on the wrong side of that end.
  for (const Pause& pause : pauses_of(process)) {
    pauses_ns_.push_back(std::midpoint(pause.start_ns, pause.end_ns));
  }
  std::ranges::sort(pauses_ns_);
  const auto was_filtered = [&](int rank) { return scan.ranks[rank].was_filtered; };
  may_have_gaps_ = process.dropped > 0 || !pauses_ns_.empty() ||
                   std::ranges::any_of(layout.ranks_of(source), was_filtered);
}

bool GapFinder::look_before(std::int64_t id, std::int64_t called_ns) {
  // A call without a row still takes an id.
  bool found = id > last_id_ && id - 1 > last_id_;
  last_id_ = std::max(last_id_, id);
  for (; passed_ < pauses_ns_.size() && pauses_ns_[passed_] <= called_ns; ++passed_) {
    found = true;
  }
  return found;
}

std::optional<std::int64_t> paused_until(const Process& process) {
  std::optional<std::int64_t> until;
  for (const Pause& pause : pauses_of(process)) {
    keep_greatest(until, std::optional(pause.end_ns));
  }
  return until;
}

std::int64_t time_paused(const Process& process, std::int64_t from_ns, std::int64_t to_ns) {
  std::int64_t total = 0;
  for (const Pause& pause : pauses_of(process)) {
    const std::int64_t start = std::max(pause.start_ns, from_ns);
    const std::int64_t end = std::min(pause.end_ns, to_ns);
    add_to(total, end > start ? end - start : 0);
  }
  return total;
}

void find_filtered_ranks(const Layout& layout, Scan& scan) {
  const auto has_holes = [&](int endpoint) {
    const auto with_peer = [](const auto& peer) {
      return peer.second.sent.holes > 0 || peer.second.received.holes > 0;
    };
    return scan.endpoints[endpoint].collectives.holes > 0 ||
           std::ranges::any_of(scan.endpoints[endpoint].peers, with_peer);
  };
  for (int index = 0; index < std::ssize(layout.ranks); ++index) {
    const Process& process = layout.process_of(index);
    RankScan& rank = scan.ranks[index];
    rank.was_filtered = process.may_be_filtered && process.dropped == 0 && !rank.paused_until_ns &&
                        std::ranges::any_of(layout.ranks[index].endpoints, has_holes);
    rank.has_gaps = rank.has_gaps || rank.was_filtered;
    rank.may_lack_its_last_calls = rank.may_lack_its_last_calls || rank.was_filtered;
  }
}

void add_pauses(const Layout& layout, Result& result) {
  Coverage& coverage = result.coverage;
  std::vector<int> to_the_end;
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    const Process& process = layout.process_of(rank);
    const std::optional<std::int64_t> until = paused_until(process);
    if (!until) {
      continue;
    }
    coverage.paused_ranks.push_back(layout.ranks[rank].global);
    coverage.paused_ns = std::max(coverage.paused_ns, time_paused(process, 0, *until));
    if (process.heartbeat_ns && until >= process.heartbeat_ns) {
      to_the_end.push_back(layout.ranks[rank].global);
    }
  }
  if (coverage.paused_ranks.empty()) {
    return;
  }
  sort_unique(coverage.paused_ranks);
  sort_unique(to_the_end);
  result.notes.push_back({.topic = NoteTopic::paused, .ranks = to_the_end});
}

}  // namespace nccltap::analysis
