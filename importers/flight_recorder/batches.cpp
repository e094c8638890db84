#include "importers/flight_recorder/batches.h"

#include <algorithm>
#include <span>
#include <utility>

#include "model/bandwidth.h"

namespace nccltap::importers {
namespace {

using Entries = std::span<DumpEntry>;

bool has_same_number(const DumpEntry& one, const DumpEntry& other) {
  return one.group == other.group && one.collectives == other.collectives &&
         one.transfers == other.transfers;
}

bool may_be_member(const DumpEntry& entry) {
  return !entry.ends_batch && entry.status == Status::queued && !entry.is_retired;
}

// The entries of the first launch.
Entries first_launch(Entries entries) {
  std::size_t length = 1;
  while (length < entries.size() && may_be_member(entries[length - 1]) &&
         has_same_number(entries[length - 1], entries[length])) {
    const DumpEntry& next = entries[length];
    if (next.kind != entries.front().kind && !next.ends_batch) {
      break;
    }
    ++length;
  }
  return entries.first(length);
}

void share_duration(Entries members) {
  std::vector<Row> rows(members.size());
  std::vector<Row*> launch;
  for (std::size_t index = 0; index < members.size(); ++index) {
    rows[index] = {
        .kind = Kind::p2p, .op = members[index].op, .gpu_dur_ns = members[index].duration_ns};
    set_sizes(members[index].sizes, rows[index]);
    launch.push_back(&rows[index]);
  }
  apportion_launch(launch);
  for (std::size_t index = 0; index < members.size(); ++index) {
    members[index].share_ns = rows[index].gpu_share_ns.value_or(0);
  }
}

void take_state(const DumpEntry& end, Entries members) {
  for (DumpEntry& member : members) {
    member.status = end.status;
    member.duration_ns = end.duration_ns;
    member.start_was_watched = end.start_was_watched;
  }
  if (end.duration_ns) {
    share_duration(members);
  }
}

// A dump of active entries leaves out a batch's last entry once that has completed, and keeps the
// members. A lone transfer before a gap may instead be one that hangs: pg_status tells.
bool has_lost_its_end(Entries launch, const DumpEntry* next, const FlightDump& dump) {
  const DumpEntry& last = launch.back();
  if (!may_be_member(last) || (next != nullptr && next->record_id == last.record_id + 1)) {
    return false;
  }
  const std::optional<GroupProgress>& progress = dump.groups[last.group].progress;
  if (!progress) {
    return launch.size() > 1 && next != nullptr;
  }
  // The members are recorded before NCCL is called, so the batch may not be enqueued yet.
  const std::int64_t number = last.kind == Kind::p2p ? last.transfers : last.collectives;
  if (next == nullptr && progress->enqueued == number - 1) {
    return false;
  }
  const bool is_surely_batch = launch.size() > 1 || last.op == Op::other;
  if (is_surely_batch) {
    return next != nullptr || progress->completed >= number;
  }
  const bool group_is_idle = progress->completed == progress->enqueued;
  const bool counter_has_passed = progress->completed >= number;
  return (counter_has_passed && progress->completed <= progress->enqueued &&
          last.collectives < number) ||
         (group_is_idle && (counter_has_passed || next != nullptr));
}

void add_launch(Entries launch, std::vector<DumpEntry>& folded) {
  const auto number = static_cast<std::int64_t>(folded.size());
  const DumpEntry last = launch.back();
  if (kind_of(launch.front().op) != Kind::p2p) {
    DumpEntry& entry = folded.emplace_back(last);
    entry.launch = number;
    // A rank that recorded the members must not differ from one whose buffer lost them.
    if (launch.size() > 1 || last.ends_batch) {
      entry.op = Op::other;
      entry.ends_batch = true;
    }
    return;
  }
  const Entries members = last.ends_batch ? launch.first(launch.size() - 1) : launch;
  if (launch.size() > 1) {
    take_state(last, members);
  }
  for (DumpEntry& member : members) {
    member.launch = number;
    if (members.size() > 1) {
      member.batch_size = static_cast<int>(members.size());
    }
    folded.push_back(member);
  }
}

// Nothing says where a batch begins. Taking too many for one hides a deadlock at worst, but taking
// too few would make one up.
void join_pending_transfers(Entries entries) {
  const auto may_be_batched = [](const DumpEntry& entry) {
    return entry.kind == Kind::p2p && is_unfinished(entry.status) && !entry.is_unbatched;
  };
  for (std::size_t first = 0; first < entries.size();) {
    std::size_t end = first + 1;
    while (end < entries.size() && may_be_batched(entries[first]) && may_be_batched(entries[end]) &&
           entries[end].group == entries[first].group) {
      ++end;
    }
    for (DumpEntry& member : entries.subspan(first, end - first)) {
      member.launch = static_cast<std::int64_t>(first);
      if (end - first > 1) {
        member.batch_size = static_cast<int>(end - first);
      }
    }
    first = end;
  }
}

}  // namespace

void fold_batches(FlightDump& dump) {
  if (dump.is_from_hooks) {
    join_pending_transfers(dump.entries);
    return;
  }
  const bool watches_starts = std::ranges::any_of(dump.entries, &DumpEntry::start_was_watched);
  std::vector<DumpEntry> folded;
  folded.reserve(dump.entries.size());
  for (Entries rest = dump.entries; !rest.empty();) {
    const Entries launch = first_launch(rest);
    rest = rest.subspan(launch.size());
    if (!dump.is_complete && has_lost_its_end(launch, rest.empty() ? nullptr : rest.data(), dump)) {
      launch.back().status = Status::ok;
    }
    launch.back().start_was_watched = watches_starts;
    add_launch(launch, folded);
  }
  dump.entries = std::move(folded);
}

}  // namespace nccltap::importers
