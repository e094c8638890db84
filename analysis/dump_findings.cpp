#include "analysis/dump_findings.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "analysis/arithmetic.h"
#include "analysis/naming.h"
#include "model/dump_facts.h"

namespace nccltap::analysis {
namespace {

// By seat.
using SplitsOfMembers = std::map<int, UnmatchedSplits>;

Finding describe_splits(const Layout& layout, const Group& group, const SplitsOfMembers& members) {
  constexpr std::size_t kMostMembersTold = 8;
  const std::int64_t seq = members.begin()->second.seq;
  Finding finding{.kind = FindingKind::mismatch,
                  .cause = Cause::count,
                  .comm = group.id,
                  .seq = seq,
                  .op = std::string(name_of(Op::all_to_all))};
  std::int64_t sent = 0;
  std::int64_t expected = 0;
  for (const auto& [seat, splits] : members) {
    add_to(sent, splits.sent);
    add_to(expected, splits.expected);
    if (finding.parties.size() < kMostMembersTold) {
      finding.parties.push_back(
          {.role = "called",
           .ranks = {layout.global_of_seat(seat)},
           .detail = "sends " + std::to_string(splits.sent) + " elements and expects " +
                     std::to_string(splits.expected),
           .calls = {{.rank = layout.seats[seat].rank, .seat = seat, .seq = seq}}});
    }
  }
  finding.summary = "Ranks disagree in the splits of AlltoAll " + seq_text(seq) + " on " +
                    comm_text(layout, group) + ": ";
  finding.summary += sent == expected
                         ? "the totals agree, but some rank sends a peer another number of "
                           "elements than that peer expects."
                         : "together they send " + std::to_string(sent) + " elements and expect " +
                               std::to_string(expected) + '.';
  finding.advice =
      "Nothing shows which rank is wrong. What each rank sends to a peer must equal what that "
      "peer expects from it: look at how the split sizes are computed and exchanged.";
  return finding;
}

bool some_dump_ends_at(const Layout& layout, std::string_view end) {
  return std::ranges::any_of(layout.sources, [&](const RowSource* source) {
    return source->process().find_fact(fact::kAssumedEnd) == end;
  });
}

}  // namespace

void add_unmatched_splits(const Layout& layout, Result& result) {
  std::map<int, SplitsOfMembers> by_group;
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    for (const Fact& known : layout.process_of(rank).facts) {
      const std::optional<UnmatchedSplits> splits = unmatched_splits_in(known);
      if (!splits) {
        continue;
      }
      for (const int seat : layout.ranks[rank].seats) {
        if (layout.group_of(seat).id == splits->comm) {
          by_group[layout.seats[seat].group][seat] = *splits;
        }
      }
    }
  }
  for (const auto& [group, members] : by_group) {
    Finding finding = describe_splits(layout, layout.groups[group], members);
    const auto other = std::ranges::find(result.findings, finding.comm, &Finding::comm);
    if (other == result.findings.end()) {
      result.findings.push_back(std::move(finding));
    } else if (finding.seq < other->seq) {
      *other = std::move(finding);
    }
  }
}

bool may_have_gone_on(const Layout& layout) {
  return some_dump_ends_at(layout, kEndsAtLastEntry);
}

std::string assumed_end_text(const Layout& layout, const Result& result) {
  const bool hangs = std::ranges::count(result.findings, FindingKind::hang, &Finding::kind) > 0;
  if (hangs && some_dump_ends_at(layout, kEndsAtTimeout)) {
    return "A dump does not say when it was taken: waits are counted up to PyTorch's time-out.";
  }
  return {};
}

}  // namespace nccltap::analysis
