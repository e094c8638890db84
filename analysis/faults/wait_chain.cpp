#include "analysis/faults/wait_chain.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/faults/hang_evidence.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis {
namespace {

// A depth with more than this has one group for each name of an operation, and one for the rest.
constexpr std::size_t kMostSideBySide = 3;
// All that lies deeper counts as this deep.
constexpr int kDeepest = 7;

// Ranks that wait in one operation with the same call, or are absent in the same way. They are all
// at fault, or none is.
struct Waiters {
  // Null for the absent.
  const PendingOp* pending_op = nullptr;
  const Participant* first = nullptr;
  bool is_at_fault = false;
  std::vector<int> ranks;
  std::vector<int> awaited;
  int depth = kNobody;
};

class WaitersFinder {
 public:
  WaitersFinder(const Layout& layout, std::set<int> at_fault)
      : at_fault_(std::move(at_fault)), waits_by_rank_(layout.ranks.size()) {}

  std::vector<Waiters> find(const FinalState& final_state) && {
    int index = 0;
    for (const PendingOp& pending_op : final_state.pending_ops()) {
      const auto waits_long = [&](int rank) {
        return std::ranges::count(final_state.waits_of(rank), index) > 0;
      };
      if (pending_op.stalled || std::ranges::any_of(pending_op.waiters, waits_long)) {
        add_sides(pending_op);
      }
      ++index;
    }
    // The absent are appended meanwhile.
    for (const std::size_t side : std::views::iota(std::size_t{0}, all_.size())) {
      if (all_[side].awaited.empty()) {
        std::vector<int> awaited = awaited_in(*all_[side].pending_op);
        all_[side].awaited = std::move(awaited);
      }
    }
    return std::move(all_);
  }

 private:
  template <typename Key>
  int join(std::map<Key, int>& groups, const Key& key, const PendingOp* pending_op,
           const Participant& member) {
    const auto [group, is_new] = groups.try_emplace(key, all_.size());
    if (is_new) {
      all_.push_back(
          {.pending_op = pending_op, .first = &member, .is_at_fault = is_at_fault(member)});
    }
    all_[group->second].ranks.push_back(member.global.value_or(0));
    return group->second;
  }

  void add_sides(const PendingOp& pending_op) {
    const auto first = static_cast<int>(all_.size());
    const std::set<int> waiters(pending_op.waiters.begin(), pending_op.waiters.end());
    std::map<std::tuple<bool, std::string, std::int64_t>, int> sides;
    for (const Participant& member : pending_op.participants) {
      if (member.call != nullptr && waiters.contains(member.rank)) {
        const std::int64_t bytes =
            member.call->op == Op::all_to_all ? 0 : member.call->bytes.value_or(0);
        waits_by_rank_[member.rank].push_back(
            join(sides, {is_at_fault(member), member.call->name, bytes}, &pending_op, member));
      }
    }
    // With nobody absent, ranks that made different calls wait for each other.
    for (int side = first; pending_op.absent.empty() && sides.size() > 1 && side < std::ssize(all_);
         ++side) {
      all_[side].awaited = {side == first ? first + 1 : first};
    }
  }

  std::vector<int> awaited_in(const PendingOp& pending_op) {
    std::vector<int> awaited;
    const auto add_absentee = [&](const Participant& member) {
      awaited.push_back(join(absentees_, {is_at_fault(member), member.presence}, nullptr, member));
    };
    for (const int absent : pending_op.absent) {
      const std::vector<int>& theirs = waits_by_rank_[pending_op.participants[absent].rank];
      awaited.insert(awaited.end(), theirs.begin(), theirs.end());
      if (theirs.empty()) {
        add_absentee(pending_op.participants[absent]);
      }
    }
    for (const Participant& member : pending_op.participants) {
      if (member.global && is_any_of(member.presence, Presence::no_file, Presence::unsure)) {
        add_absentee(member);
      }
    }
    sort_unique(awaited);
    return awaited;
  }

  [[nodiscard]] bool is_at_fault(const Participant& member) const {
    return member.global && at_fault_.contains(*member.global);
  }

  std::set<int> at_fault_;
  std::vector<Waiters> all_;
  std::vector<std::vector<int>> waits_by_rank_;
  std::map<std::pair<bool, Presence>, int> absentees_;
};

// Breadth first from where the waiting ends, and then in each cycle from a rank at fault.
void set_depths(std::vector<Waiters>& all) {
  std::vector<std::vector<int>> waited_for_by(all.size());
  std::vector<int> ends;
  std::vector<int> others;
  for (int index = 0; index < std::ssize(all); ++index) {
    for (const int awaited : all[index].awaited) {
      waited_for_by[awaited].push_back(index);
    }
    (all[index].awaited.empty() ? ends : others).push_back(index);
  }
  const auto spread_from = [&](std::vector<int> queue) {
    std::ranges::for_each(queue, [&](int start) { all[start].depth = 0; });
    for (std::size_t next = 0; next < queue.size(); ++next) {
      for (const int waiter : waited_for_by[queue[next]]) {
        if (all[waiter].depth == kNobody) {
          all[waiter].depth = std::min(all[queue[next]].depth + 1, kDeepest);
          queue.push_back(waiter);
        }
      }
    }
  };
  spread_from(ends);
  std::ranges::stable_sort(others, std::greater{}, [&](int index) {
    return std::pair(all[index].is_at_fault, !waited_for_by[index].empty());
  });
  for (const int index : others) {
    if (all[index].depth == kNobody) {
      spread_from({index});
    }
  }
}

// For each of them, the group that it joins. Those are numbered by depth.
std::vector<int> group_numbers(const std::vector<Waiters>& all) {
  std::map<int, std::vector<int>> by_depth;
  for (int index = 0; index < std::ssize(all); ++index) {
    by_depth[all[index].depth].push_back(index);
  }
  std::vector<int> numbers(all.size());
  int groups = 0;
  for (const auto& [depth, indices] : by_depth) {
    std::map<std::pair<bool, std::string>, int> kinds;
    for (const int index : indices) {
      if (indices.size() <= kMostSideBySide || all[index].pending_op == nullptr) {
        numbers[index] = groups++;
        continue;
      }
      std::pair kind(all[index].is_at_fault, all[index].first->call->name);
      kind.second = kinds.size() < kMostSideBySide || kinds.contains(kind) ? kind.second : "";
      const auto [group, is_new] = kinds.try_emplace(kind, groups);
      groups += is_new ? 1 : 0;
      numbers[index] = group->second;
    }
  }
  return numbers;
}

void describe_call(ScannedJob& job, const Waiters& some, WaitingRanks& group) {
  const KeptCall& call = *some.first->call;
  StackPool& pool = job.scan.sites.pool;
  group.call = mention_of(job.layout, call, some.pending_op->group);
  if (const auto stack = pool.add(job.layout.process_of(some.first->rank)).of(call.stack)) {
    group.site = leading_site_of(python_frames_of(pool.stacks(), *stack));
  }
}

}  // namespace

void add_wait_chain(ScannedJob& job, const FinalState& final_state, Result& result) {
  std::set<int> at_fault;
  bool hangs = false;
  for (const Finding& finding : result.findings) {
    if (finding.kind == FindingKind::hang) {
      hangs = true;
      at_fault.insert(finding.ranks.begin(), finding.ranks.end());
    }
  }
  if (!hangs) {
    return;
  }
  std::vector<Waiters> all = WaitersFinder(job.layout, std::move(at_fault)).find(final_state);
  set_depths(all);
  const std::vector<int> numbers = group_numbers(all);
  result.wait_chain.resize(all.empty() ? 0 : std::ranges::max(numbers) + 1);
  for (std::size_t index = 0; index < all.size(); ++index) {
    const Waiters& some = all[index];
    WaitingRanks& group = result.wait_chain[numbers[index]];
    group.role = role_of(some.first->presence);
    group.is_at_fault = some.is_at_fault;
    group.depth = some.depth;
    group.ranks.insert(group.ranks.end(), some.ranks.begin(), some.ranks.end());
    for (const int awaited : some.awaited) {
      group.awaited.push_back(numbers[awaited]);
    }
    if (some.pending_op != nullptr) {
      if (group.operations++ == 0) {
        describe_call(job, some, group);
      }
      group.waited_ns = std::max(group.waited_ns, some.pending_op->waited);
    }
  }
  for (WaitingRanks& group : result.wait_chain) {
    sort_unique(group.ranks);
    sort_unique(group.awaited);
  }
}

}  // namespace nccltap::analysis
