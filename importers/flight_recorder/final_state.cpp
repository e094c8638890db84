#include "importers/flight_recorder/final_state.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "model/optionals.h"

namespace nccltap::importers {
namespace {

// The communicator and seq, and for a transfer the sender's and the receiver's place in it.
using OperationKey = std::tuple<CommId, std::int64_t, int, int>;

std::optional<OperationKey> key_of(const FlightDump& dump, const DumpEntry& entry) {
  const DumpGroup& group = dump.groups[entry.group];
  if (!entry.seq || !group.position) {
    return std::nullopt;
  }
  if (entry.kind == Kind::coll) {
    return OperationKey{group.id, *entry.seq, -1, -1};
  }
  const int peer = entry.peer.value_or(-1);
  return entry.op == Op::send ? OperationKey{group.id, *entry.seq, *group.position, peer}
                              : OperationKey{group.id, *entry.seq, peer, *group.position};
}

// The watchdog retires an unfinished entry only when it gives up on it.
bool was_given_up(const DumpEntry& entry, std::int64_t latest_ns) {
  const bool is_overdue = entry.created_ns != 0 && entry.timeout_ns > 0 &&
                          latest_ns - entry.created_ns >= entry.timeout_ns;
  return is_unfinished(entry.status) && (entry.is_retired || is_overdue);
}

bool entries_disagree(const DumpEntry& one, const DumpEntry& other) {
  if (one.op == Op::other || other.op == Op::other) {
    return false;
  }
  return (one.kind == Kind::coll && one.op != other.op) || one.splits_differ ||
         known_to_differ(one.sizes.dtype, other.sizes.dtype) ||
         known_to_differ(one.sizes.agreed_elements(one.op), other.sizes.agreed_elements(other.op));
}

// The entries that the rank's GPU can be in: its oldest pending launch, and a collective behind
// receives, which may have been posted early.
std::vector<const DumpEntry*> front_of(const FlightDump& dump) {
  std::vector<const DumpEntry*> front;
  bool only_receives = true;
  for (const DumpEntry& entry : dump.entries) {
    if (!is_unfinished(entry.status)) {
      continue;
    }
    if (front.empty() || entry.launch == front.front()->launch ||
        (only_receives && entry.kind == Kind::coll)) {
      front.push_back(&entry);
    }
    only_receives = only_receives && entry.op == Op::recv;
  }
  return front;
}

// Where entries were lost, a pending receive is paired only with a pending send. But a send that
// was called after the previous receive had ended is its own, though it is complete.
bool was_already_sent(const FlightDump& receiver, const DumpEntry& receive,
                      const FlightDump& sender) {
  const DumpGroup& group = receiver.groups[receive.group];
  std::int64_t received_ns = 0;
  for (const DumpEntry& entry : receiver.entries) {
    if (entry.op == Op::recv && entry.group == receive.group && entry.peer == receive.peer) {
      received_ns = std::max(received_ns, entry.completed_ns);
    }
  }
  return received_ns != 0 && std::ranges::any_of(sender.entries, [&](const DumpEntry& entry) {
           return entry.op == Op::send && !entry.seq && entry.peer == group.position &&
                  sender.groups[entry.group].id == group.id && entry.created_ns > received_ns;
         });
}

// Lets each operation end that can, and sees who is left waiting.
class Unwinding {
 public:
  Unwinding(std::span<const FlightDump> dumps, int world_size)
      // Most of a job's dumps are missing only if they were not taken, or not gathered.
      : lack_is_telling_(2 * std::ssize(dumps) >= world_size) {
    for (const FlightDump& dump : dumps) {
      ranks_[dump.rank] = {.dump = &dump, .goes_on = was_only_early(dump)};
    }
    for (const FlightDump& dump : dumps) {
      for (const DumpEntry* entry : front_of(dump)) {
        add_wait(dump, *entry);
      }
    }
    for (const FlightDump& dump : dumps) {
      for (const DumpEntry& entry : dump.entries) {
        const std::optional<OperationKey> key = key_of(dump, entry);
        if (const auto found = key ? operations_.find(*key) : operations_.end();
            found != operations_.end()) {
          add_call(dump.rank, entry, found->second);
        }
      }
    }
  }

  [[nodiscard]] bool leaves_a_rank_waiting() {
    const auto can_go_on = [](const Rank& rank) {
      return !rank.waits.empty() && std::ranges::all_of(rank.waits, &Operation::can_end);
    };
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (auto& [key, operation] : operations_) {
        operation.can_end = operation.can_end || can_end(operation);
      }
      for (auto& [number, rank] : ranks_) {
        if (!rank.goes_on && can_go_on(rank)) {
          has_moved = rank.goes_on = true;
        }
      }
    }
    return std::ranges::any_of(ranks_, [](const auto& numbered) {
      return !numbered.second.goes_on && !numbered.second.waits.empty();
    });
  }

 private:
  struct Operation {
    const DumpEntry* first = nullptr;
    // The members that are neither in it nor past it.
    std::set<int> awaited;
    bool is_mismatched = false;
    bool can_end = false;
  };

  struct Rank {
    const FlightDump* dump = nullptr;
    bool goes_on = false;
    std::vector<const Operation*> waits;
  };

  // Dumps of a running job are never quite of one moment. But it is no chance if a rank's peers
  // ended several collectives that were pending in its dump, and none beyond them.
  static bool was_only_early(const FlightDump& dump) {
    constexpr std::int64_t kMostByChance = 3;
    return dump.is_stale || (dump.overtaken > 0 && dump.overtaken <= kMostByChance);
  }

  void add_wait(const FlightDump& dump, const DumpEntry& entry) {
    const std::optional<OperationKey> key = key_of(dump, entry);
    const std::vector<int>& members = dump.groups[entry.group].group.ranks;
    Operation* operation = &unmatched_;
    if (key) {
      const auto [found, is_new] = operations_.try_emplace(*key, Operation{.first = &entry});
      operation = &found->second;
      if (is_new && entry.kind == Kind::coll) {
        operation->awaited.insert(members.begin(), members.end());
      } else if (is_new && entry.peer && std::cmp_less(*entry.peer, members.size())) {
        await_peer(dump, entry, members[static_cast<std::size_t>(*entry.peer)], *operation);
      }
      operation->awaited.erase(dump.rank);
    }
    ranks_[dump.rank].waits.push_back(operation);
  }

  void await_peer(const FlightDump& dump, const DumpEntry& entry, int peer, Operation& operation) {
    const auto other = ranks_.find(peer);
    if (entry.op != Op::recv || other == ranks_.end() ||
        !was_already_sent(dump, entry, *other->second.dump)) {
      operation.awaited.insert(peer);
    }
  }

  static void add_call(int rank, const DumpEntry& entry, Operation& operation) {
    operation.is_mismatched = operation.is_mismatched || entries_disagree(*operation.first, entry);
    if (!is_unfinished(entry.status)) {
      operation.awaited.erase(rank);
    }
  }

  [[nodiscard]] bool can_end(const Operation& operation) const {
    return !operation.is_mismatched && std::ranges::all_of(operation.awaited, [&](int member) {
      const auto rank = ranks_.find(member);
      return rank == ranks_.end() ? !lack_is_telling_ : rank->second.goes_on;
    });
  }

  bool lack_is_telling_;
  std::map<int, Rank> ranks_;
  std::map<OperationKey, Operation> operations_;
  // Stands for those whose peers' entries cannot be found.
  Operation unmatched_{.can_end = true};
};

}  // namespace

bool shows_final_state(std::span<const FlightDump> dumps, int world_size) {
  std::int64_t latest_ns = 0;
  for (const FlightDump& dump : dumps) {
    latest_ns = std::max(latest_ns, dump.latest_ns.value_or(0));
  }
  const auto holds_a_timeout = [&](const FlightDump& dump) {
    return std::ranges::any_of(
        dump.entries, [&](const DumpEntry& entry) { return was_given_up(entry, latest_ns); });
  };
  if (std::ranges::any_of(dumps, holds_a_timeout)) {
    return true;
  }
  // The watchdog looks ten times a second, so such a job was moving a moment before.
  return std::ranges::none_of(dumps, &FlightDump::caught_an_end) &&
         Unwinding(dumps, world_size).leaves_a_rank_waiting();
}

}  // namespace nccltap::importers
