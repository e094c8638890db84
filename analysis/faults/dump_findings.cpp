#include "analysis/faults/dump_findings.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"
#include "model/dump_facts.h"

namespace nccltap::analysis {
namespace {

// By endpoint.
using SplitsOfMembers = std::map<int, UnmatchedSplits>;

Finding describe_splits(const Layout& layout, const ProcessGroup& group,
                        const SplitsOfMembers& members) {
  constexpr std::size_t kMostMembersTold = 8;
  const std::int64_t seq = members.begin()->second.seq;
  Finding finding{.kind = FindingKind::mismatch,
                  .cause = Cause::count,
                  .comm = group.id,
                  .seq = seq,
                  .op = std::string(name_of(Op::all_to_all))};
  std::int64_t sent = 0;
  std::int64_t expected = 0;
  for (const auto& [endpoint, splits] : members) {
    add_to(sent, splits.sent);
    add_to(expected, splits.expected);
    if (finding.parties.size() < kMostMembersTold) {
      finding.parties.push_back(
          {.role = Role::called,
           .ranks = {layout.global_of_endpoint(endpoint)},
           .detail = SplitTotals{splits.sent, splits.expected},
           .calls = {{.rank = layout.endpoints[endpoint].rank, .endpoint = endpoint, .seq = seq}}});
    }
  }
  finding.evidence = SplitsEvidence{mention_of(layout, group), own_seq(seq), {sent, expected}};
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
      for (const int endpoint : layout.ranks[rank].endpoints) {
        if (layout.group_of(endpoint).id == splits->comm) {
          by_group[layout.endpoints[endpoint].group][endpoint] = *splits;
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

bool ends_at_timeout(const Layout& layout) {
  return some_dump_ends_at(layout, kEndsAtTimeout);
}

}  // namespace nccltap::analysis
