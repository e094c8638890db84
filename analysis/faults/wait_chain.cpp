#include "analysis/faults/wait_chain.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "analysis/faults/hang_evidence.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis {
namespace {

// A depth with more operations than this has one group for each kind, and then one for the rest.
constexpr std::size_t kMostSideBySide = 4;
// All that lies deeper counts as this deep.
constexpr int kDeepest = 16;

// One for each operation that is waited in, and one for each way of being absent from those.
struct Waiters {
  const PendingOp* pending_op = nullptr;
  Role role = Role::entered;
  std::vector<int> ranks;
  std::vector<int> awaited;
  int depth = kNobody;
};

std::vector<Waiters> all_waiters(const Layout& layout, const FinalState& final_state) {
  std::vector<Waiters> all;
  std::vector<std::vector<int>> waits_by_rank(layout.ranks.size());
  int index = 0;
  for (const PendingOp& pending_op : final_state.pending_ops()) {
    const auto waits_long = [&](int rank) {
      return std::ranges::count(final_state.waits_of(rank), index) > 0;
    };
    if (!pending_op.waiters.empty() &&
        (pending_op.stalled || std::ranges::any_of(pending_op.waiters, waits_long))) {
      for (const int rank : pending_op.waiters) {
        waits_by_rank[rank].push_back(static_cast<int>(all.size()));
      }
      all.push_back({.pending_op = &pending_op, .ranks = globals_of(layout, pending_op.waiters)});
    }
    ++index;
  }
  std::map<Presence, int> absentees;
  for (std::size_t op = 0, ops = all.size(); op < ops; ++op) {
    const PendingOp& pending_op = *all[op].pending_op;
    std::vector<int> awaited;
    const auto add_absentee = [&](const Participant& participant) {
      const auto [found, is_new] = absentees.try_emplace(participant.presence, all.size());
      if (is_new) {
        all.push_back({.role = role_of(participant.presence)});
      }
      all[found->second].ranks.push_back(participant.global.value_or(0));
      awaited.push_back(found->second);
    };
    for (const int absent : pending_op.absent) {
      const std::vector<int>& theirs = waits_by_rank[pending_op.participants[absent].rank];
      awaited.insert(awaited.end(), theirs.begin(), theirs.end());
      if (theirs.empty()) {
        add_absentee(pending_op.participants[absent]);
      }
    }
    for (const Participant& participant : pending_op.participants) {
      if (participant.global &&
          is_any_of(participant.presence, Presence::no_file, Presence::unsure)) {
        add_absentee(participant);
      }
    }
    sort_unique(awaited);
    all[op].awaited = std::move(awaited);
  }
  return all;
}

// Breadth first from where the waiting ends. What is left waits in or for a cycle.
void set_depths(std::vector<Waiters>& all, int first_global) {
  std::vector<std::vector<int>> waited_for_by(all.size());
  std::vector<int> ends;
  std::vector<int> in_cycles;
  for (int index = 0; index < std::ssize(all); ++index) {
    for (const int awaited : all[index].awaited) {
      waited_for_by[awaited].push_back(index);
    }
    (all[index].awaited.empty() ? ends : in_cycles).push_back(index);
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
  std::ranges::stable_partition(in_cycles, [&](int index) {
    return std::ranges::binary_search(all[index].ranks, first_global);
  });
  for (const int index : in_cycles) {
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
  int first = 0;
  for (auto& [depth, indices] : by_depth) {
    std::ranges::stable_partition(indices,
                                  [&](int index) { return all[index].pending_op == nullptr; });
    std::map<std::pair<int, std::string>, int> kinds;
    int end = first;
    for (const int index : indices) {
      const PendingOp* const pending_op = all[index].pending_op;
      const bool stands_alone = indices.size() <= kMostSideBySide || pending_op == nullptr;
      std::pair<int, std::string> kind(index, "");
      if (!stands_alone) {
        kind = {kNobody, pending_op->call->name};
        kind.second = kinds.size() < kMostSideBySide || kinds.contains(kind) ? kind.second : "";
      }
      numbers[index] = kinds.try_emplace(kind, end).first->second;
      end = first + static_cast<int>(kinds.size());
    }
    first = end;
  }
  return numbers;
}

}  // namespace

std::vector<WaitingRanks> wait_chain_of(const Layout& layout, const FinalState& final_state,
                                        int first) {
  std::vector<Waiters> all = all_waiters(layout, final_state);
  set_depths(all, first);
  const std::vector<int> numbers = group_numbers(all);
  std::vector<WaitingRanks> chain(all.empty() ? 0 : std::ranges::max(numbers) + 1,
                                  {.operations = 0});
  for (std::size_t index = 0; index < all.size(); ++index) {
    const Waiters& some = all[index];
    WaitingRanks& group = chain[numbers[index]];
    group.role = some.role;
    group.depth = some.depth;
    group.ranks.insert(group.ranks.end(), some.ranks.begin(), some.ranks.end());
    for (const int awaited : some.awaited) {
      group.awaited.push_back(numbers[awaited]);
    }
    if (some.pending_op != nullptr) {
      if (group.operations++ == 0) {
        group.call = mention_of(layout, *some.pending_op->call, some.pending_op->group);
      }
      group.waited_ns = std::max(group.waited_ns, some.pending_op->waited);
    }
  }
  for (WaitingRanks& group : chain) {
    sort_unique(group.ranks);
    sort_unique(group.awaited);
  }
  return chain;
}

}  // namespace nccltap::analysis
