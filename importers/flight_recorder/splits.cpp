#include "importers/flight_recorder/splits.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "model/hash.h"

namespace nccltap::importers {
namespace {

std::uint64_t sender_weight(std::size_t position) {
  return hash_combine(1, position) | 1U;
}

std::uint64_t receiver_weight(std::size_t position) {
  return hash_combine(2, position) | 1U;
}

// What is sent less what is expected. The sums may wrap.
struct Balance {
  std::size_t size = 0;
  std::vector<DumpEntry*> members;
  std::uint64_t of_totals = 0;
  std::uint64_t of_pairs = 0;
  bool has_pairs = true;

  void add(DumpEntry& entry, const SplitDigests& splits, std::size_t position) {
    members.push_back(&entry);
    of_totals += static_cast<std::uint64_t>(entry.sizes.in.value_or(0));
    of_totals -= static_cast<std::uint64_t>(entry.sizes.out.value_or(0));
    of_pairs +=
        (sender_weight(position) * splits.sent) - (receiver_weight(position) * splits.expected);
    has_pairs = has_pairs && splits.tensors == size;
  }

  [[nodiscard]] bool is_off() const {
    const auto has_first_type = [&](const DumpEntry* member) {
      return member->sizes.dtype == members.front()->sizes.dtype;
    };
    return members.size() == size && (of_totals != 0 || (has_pairs && of_pairs != 0)) &&
           std::ranges::all_of(members, has_first_type);
  }
};

}  // namespace

SplitDigests digest_splits(std::span<const std::int64_t> sent,
                           std::span<const std::int64_t> expected) {
  SplitDigests digests{.tensors = sent.size() == expected.size() ? sent.size() : 0};
  for (std::size_t peer = 0; peer < digests.tensors; ++peer) {
    digests.sent += receiver_weight(peer) * static_cast<std::uint64_t>(sent[peer]);
    digests.expected += sender_weight(peer) * static_cast<std::uint64_t>(expected[peer]);
  }
  return digests;
}

void mark_unmatched_splits(std::span<FlightDump> dumps) {
  std::map<std::pair<CommId, std::int64_t>, Balance> balances;
  for (FlightDump& dump : dumps) {
    for (DumpEntry& entry : dump.entries) {
      const DumpGroup& group = dump.groups[entry.group];
      if (entry.op == Op::all_to_all && entry.splits && entry.seq && group.position) {
        Balance& balance = balances[{group.id, *entry.seq}];
        balance.size = group.group.ranks.size();
        balance.add(entry, *entry.splits, static_cast<std::size_t>(*group.position));
      }
    }
  }
  std::set<CommId> marked;
  for (const auto& [operation, balance] : balances) {
    if (balance.is_off() && marked.insert(operation.first).second) {
      for (DumpEntry* member : balance.members) {
        member->splits_differ = true;
      }
    }
  }
}

}  // namespace nccltap::importers
