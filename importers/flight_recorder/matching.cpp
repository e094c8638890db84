#include "importers/flight_recorder/matching.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "importers/limits.h"

namespace nccltap::importers {
namespace {

// What one rank's dump shows of a group's collectives, by PyTorch's numbers, which begin at 1.
struct Member {
  FlightDump* dump = nullptr;
  std::uint32_t group = 0;
  // The highest that it enqueued, by its entries.
  std::int64_t enqueued = 0;
  std::int64_t completed = 0;
  bool has_completed_entry = false;

  [[nodiscard]] const DumpGroup& own_view() const { return dump->groups[group]; }
};

struct DumpedGroup {
  std::vector<Member> members;
  // Those that some member has not finished.
  std::map<std::int64_t, DumpEntry> pending;
  std::int64_t highest = 0;
  // The highest that is known to have needed every member, and to have ended on one.
  std::int64_t passed = 0;
  // What turns a number in pg_status into that of a collective, if there are no transfers.
  std::int64_t status_offset = 0;
  bool is_from_hooks = false;
  bool has_transfers = false;
  // Up to PyTorch 2.5 transfers advance the counter of collectives, by different amounts on
  // different ranks.
  bool counts_transfers = false;
};

class DumpMatcher {
 public:
  explicit DumpMatcher(std::span<FlightDump> dumps) : dumps_(dumps) {
    for (FlightDump& dump : dumps) {
      std::vector<DumpedGroup*>& own = groups_of_[&dump];
      for (std::uint32_t index = 0; index < dump.groups.size(); ++index) {
        own.push_back(&groups_[dump.groups[index].id]);
        own.back()->members.push_back({.dump = &dump, .group = index});
      }
      survey(dump);
    }
  }

  void match() {
    for (auto& [id, group] : groups_) {
      for (Member& member : group.members) {
        member.completed = std::max(member.completed, completed_by_status(group, member));
      }
      find_stale_dumps(group);
    }
    for (FlightDump& dump : dumps_) {
      number_collectives(dump);
      dump.overtaken = count_overtaken(dump);
      if (dump.overtaken > 0) {
        release(dump);
      }
    }
    number_transfers();
    for (auto& [id, group] : groups_) {
      for (const Member& member : group.members) {
        add_forgotten(group, member);
      }
    }
    for (FlightDump& dump : dumps_) {
      if (dump.entries.empty()) {
        add_last_completed(dump);
      }
    }
  }

 private:
  // Source and destination are ranks in the group.
  using Channel = std::tuple<const DumpedGroup*, int, int>;
  struct ChannelEnds {
    std::vector<DumpEntry*> sends;
    std::vector<DumpEntry*> receives;
  };

  DumpedGroup& group_of(const FlightDump& dump, const DumpEntry& entry) {
    return *groups_of_[&dump][entry.group];
  }

  void survey(const FlightDump& dump) {
    std::vector<const DumpEntry*> previous(dump.groups.size());
    std::int64_t previous_launch = -1;
    for (const DumpEntry& entry : dump.entries) {
      DumpedGroup& group = group_of(dump, entry);
      Member& member = group.members.back();
      member.enqueued = std::max(member.enqueued, entry.collectives);
      if (entry.collectives > group.highest) {
        group.highest = entry.collectives;
        group.status_offset = entry.collectives - entry.status_number;
      }
      group.is_from_hooks = dump.is_from_hooks;
      group.has_transfers = group.has_transfers || entry.kind == Kind::p2p || entry.transfers > 0;
      const DumpEntry* before = std::exchange(previous[entry.group], &entry);
      const bool is_new_launch = std::exchange(previous_launch, entry.launch) != entry.launch;
      if (entry.kind == Kind::p2p) {
        // A transfer that left its own counter as it was has advanced the other.
        const std::int64_t transfers_before = before != nullptr ? before->transfers : 0;
        group.counts_transfers |= is_new_launch && entry.transfers == transfers_before;
      } else if (is_unfinished(entry.status)) {
        group.pending.emplace(entry.collectives, entry);
      } else {
        member.completed = std::max(member.completed, entry.collectives);
        member.has_completed_entry = member.has_completed_entry || entry.completed_ns != 0;
        group.passed = std::max(group.passed, needs_all(entry.op) ? entry.collectives : 0);
      }
    }
  }

  // A root, or those who only send to it, may finish alone.
  static bool needs_all(Op op) { return !has_root(op) && op != Op::other; }

  static void find_stale_dumps(DumpedGroup& group) {
    // A dump of active entries does not say which collectives it completed.
    for (const Member& member : group.members) {
      if (!member.has_completed_entry && !group.has_transfers) {
        const std::int64_t last = completed_by_status(group, member);
        const auto pending = group.pending.find(last);
        if (pending == group.pending.end() || needs_all(pending->second.op)) {
          group.passed = std::max(group.passed, last);
        }
      }
    }
    for (const Member& member : group.members) {
      const std::int64_t called = std::max(member.enqueued, member.completed);
      member.dump->is_stale |= !group.counts_transfers && called > 0 && called < group.passed;
    }
  }

  static std::int64_t collective_of(const DumpedGroup& group, std::int64_t status_number) {
    return std::min(status_number, limit::kCalls) + group.status_offset;
  }

  // Where the group has transfers too, a number that no collective has reached counts those.
  static std::int64_t completed_by_status(const DumpedGroup& group, const Member& member) {
    const std::optional<GroupProgress>& progress = member.own_view().progress;
    if (!progress || progress->completed < 0 || (group.has_transfers && group.is_from_hooks)) {
      return 0;
    }
    if (!group.has_transfers) {
      return collective_of(group, progress->completed);
    }
    const bool has_entries = member.enqueued > 0;
    return !has_entries && progress->completed <= group.highest ? progress->completed : 0;
  }

  static bool all_are_complete(const DumpedGroup& group) {
    return std::ranges::all_of(group.members,
                               [](const Member& member) { return member.dump->is_complete; });
  }

  void number_collectives(FlightDump& dump) {
    std::vector<std::optional<std::int64_t>> counted(dump.groups.size());
    for (std::size_t index = 0; index < counted.size(); ++index) {
      const DumpedGroup& group = *groups_of_[&dump][index];
      if (group.counts_transfers && all_are_complete(group)) {
        counted[index] = 0;
      }
    }
    for (DumpEntry& entry : dump.entries) {
      if (entry.kind != Kind::coll || !dump.groups[entry.group].is_shared) {
        continue;
      }
      if (std::optional<std::int64_t>& count = counted[entry.group]) {
        entry.seq = (*count)++;
      } else if (!group_of(dump, entry).counts_transfers && entry.collectives > 0) {
        entry.seq = entry.collectives - 1;
      }
    }
  }

  // Above 0 if it was dumped before the others, as by a rank that met an error: every collective
  // that is pending in it has since completed on a peer.
  std::int64_t count_overtaken(const FlightDump& dump) {
    std::int64_t overtaken = 0;
    for (const DumpEntry& entry : dump.entries) {
      if (entry.kind != Kind::coll || !is_unfinished(entry.status) || !entry.seq) {
        continue;
      }
      const DumpedGroup& group = group_of(dump, entry);
      const auto has_completed = [&](const Member& member) {
        return member.completed >= entry.collectives;
      };
      if (group.members.size() > 1 && std::ranges::none_of(group.members, has_completed)) {
        return 0;
      }
      overtaken += needs_all(entry.op) && group.members.size() > 1 ? 1 : 0;
    }
    return overtaken;
  }

  // What it shows as pending is no evidence that it waits for anyone.
  static void release(FlightDump& dump) {
    for (DumpEntry& entry : dump.entries) {
      entry.status = is_unfinished(entry.status) ? Status::issued : entry.status;
    }
  }

  void number_transfers() {
    std::map<Channel, ChannelEnds> channels;
    std::set<const DumpedGroup*> fully_recorded;
    for (const auto& [id, group] : groups_) {
      if (all_are_complete(group)) {
        fully_recorded.insert(&group);
      }
    }
    for (FlightDump& dump : dumps_) {
      for (DumpEntry& entry : dump.entries) {
        const DumpedGroup* group = &group_of(dump, entry);
        const std::optional<int> own = dump.groups[entry.group].position;
        // PyTorch counts a rank's transfers with all peers together. Without the whole history only
        // pending ones can be paired: in a job that stands still, both ends have finished as many.
        const bool can_pair = fully_recorded.contains(group) || is_unfinished(entry.status);
        if (entry.op == Op::send && can_pair && own && entry.peer) {
          channels[{group, *own, *entry.peer}].sends.push_back(&entry);
        } else if (entry.op == Op::recv && can_pair && own && entry.peer) {
          channels[{group, *entry.peer, *own}].receives.push_back(&entry);
        }
      }
    }
    for (const auto& [channel, ends] : channels) {
      number_channel(ends, fully_recorded.contains(std::get<0>(channel)));
    }
  }

  static void number_channel(const ChannelEnds& ends, bool is_certain) {
    const auto has_same_size = [](const DumpEntry* send, const DumpEntry* receive) {
      return send->sizes.in == receive->sizes.in && send->sizes.dtype == receive->sizes.dtype;
    };
    const auto [send, receive] = std::ranges::mismatch(ends.sends, ends.receives, has_same_size);
    const bool sizes_agree = send == ends.sends.end() || receive == ends.receives.end();
    for (const std::vector<DumpEntry*>* side : {&ends.sends, &ends.receives}) {
      std::int64_t seq = 0;
      for (DumpEntry* entry : *side) {
        entry->seq = seq++;
        // It may be the pairing that is off, and that must not read as a mismatch.
        if (!is_certain && !sizes_agree) {
          entry->sizes = {};
        }
      }
    }
  }

  // For a member whose part of pg_status cannot be told: whether no candidate stops just short of
  // that collective, and one has passed it.
  static bool seems_to_have_passed(const DumpedGroup& group, const Member& member,
                                   std::int64_t number) {
    const std::vector<GroupProgress>& candidates = member.dump->unplaced_progress;
    const auto stops_short = [&](const GroupProgress& progress) {
      return collective_of(group, progress.enqueued) == number - 1;
    };
    const auto has_passed = [&](const GroupProgress& progress) {
      return collective_of(group, progress.completed) >= number;
    };
    return number > 1 && member.own_view().is_listed && !member.own_view().local_id &&
           std::ranges::none_of(candidates, stops_short) &&
           std::ranges::any_of(candidates, has_passed);
  }

  // A member that finished a collective, and no longer holds its entry, would seem never to have
  // called it.
  static void add_forgotten(const DumpedGroup& group, const Member& member) {
    if (group.counts_transfers || group.pending.empty() || !member.own_view().is_shared) {
      return;
    }
    std::vector<DumpEntry>& entries = member.dump->entries;
    std::set<std::int64_t> recorded;
    for (const DumpEntry& entry : entries) {
      if (entry.group == member.group && entry.kind == Kind::coll) {
        recorded.insert(entry.collectives);
      }
    }
    const bool seems_past_all = seems_to_have_passed(group, member, group.pending.begin()->first) &&
                                seems_to_have_passed(group, member, group.pending.rbegin()->first);
    std::vector<DumpEntry> forgotten;
    for (const auto& [number, of_peer] : group.pending) {
      const bool is_sure = number <= std::max(member.completed, member.enqueued);
      if (number > 0 && !recorded.contains(number) && (is_sure || seems_past_all)) {
        forgotten.push_back({.group = member.group,
                             .op = of_peer.op,
                             .status = is_sure ? Status::ok : Status::issued,
                             .ends_batch = of_peer.ends_batch,
                             .is_barrier = of_peer.is_barrier,
                             .is_inferred = true,
                             .collectives = number,
                             .seq = number - 1});
      }
    }
    entries.insert(entries.begin(), forgotten.begin(), forgotten.end());
  }

  // A dump of active entries is empty on the very rank that the others wait for. This shows how far
  // it came in the group where they have waited longest.
  void add_last_completed(FlightDump& dump) {
    std::optional<std::int64_t> earliest_ns;
    for (const DumpedGroup* group : groups_of_[&dump]) {
      const auto member = std::ranges::find(group->members, &dump, &Member::dump);
      if (group->pending.empty() || group->counts_transfers || member->completed < 1) {
        continue;
      }
      const std::int64_t since_ns = group->pending.begin()->second.created_ns;
      if (!earliest_ns || since_ns < *earliest_ns) {
        earliest_ns = since_ns;
        dump.entries = {{.group = member->group,
                         .status = Status::ok,
                         .is_inferred = true,
                         .collectives = member->completed,
                         .seq = member->completed - 1}};
      }
    }
  }

  std::span<FlightDump> dumps_;
  std::map<CommId, DumpedGroup> groups_;
  std::map<const FlightDump*, std::vector<DumpedGroup*>> groups_of_;
};

}  // namespace

void match_dumps(std::span<FlightDump> dumps) {
  DumpMatcher(dumps).match();
}

}  // namespace nccltap::importers
