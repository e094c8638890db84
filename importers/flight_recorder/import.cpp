#include "importers/flight_recorder/import.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "importers/flight_recorder/batches.h"
#include "importers/flight_recorder/final_state.h"
#include "importers/flight_recorder/groups.h"
#include "importers/flight_recorder/matching.h"
#include "importers/flight_recorder/splits.h"
#include "importers/memory_source.h"
#include "importers/siblings.h"
#include "model/dump_facts.h"
#include "model/hash.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

// PyTorch names a dump by a prefix and the rank.
std::string series_of(const FlightDump& dump) {
  std::string name = dump.file.filename().string();
  const std::size_t rank = name.rfind(std::to_string(dump.rank));
  return (dump.file.parent_path() / name.substr(0, rank)).string();
}

// One dump may be there both as a pickle and as JSON.
void drop_copies(std::vector<FlightDump>& dumps) {
  std::set<std::tuple<std::string, int, std::optional<std::int64_t>, std::size_t>> seen;
  std::erase_if(dumps, [&](const FlightDump& dump) {
    return !seen.emplace(series_of(dump), dump.rank, dump.latest_ns, dump.entries.size()).second;
  });
}

int world_size_of(std::span<const FlightDump> dumps) {
  int size = 0;
  for (const FlightDump& dump : dumps) {
    size = std::max(size, dump.rank + 1);
    for (const DumpGroup& group : dump.groups) {
      const std::vector<int>& ranks = group.group.ranks;
      size = std::max(size, ranks.empty() ? 0 : std::ranges::max(ranks) + 1);
    }
  }
  return size;
}

// A rank lists a group only once it has used it, and some versions leave out the default group's
// members. A member that never reached a group's first call still belongs to it.
void complete_groups(std::span<FlightDump> dumps, int world_size) {
  std::map<int, FlightDump*> by_rank;
  std::map<CommId, TorchGroup> all;
  for (FlightDump& dump : dumps) {
    by_rank[dump.rank] = &dump;
    const auto world = std::ranges::find_if(dump.groups, is_default_group, &DumpGroup::group);
    if (world != dump.groups.end() && world->group.ranks.empty()) {
      world->group.ranks.resize(static_cast<std::size_t>(world_size));
      std::iota(world->group.ranks.begin(), world->group.ranks.end(), 0);
    }
    for (const DumpGroup& own : dump.groups) {
      all.try_emplace(own.group.id(0), own.group);
    }
  }
  for (const auto& [id, group] : all) {
    for (const int rank : group.ranks) {
      const auto member = by_rank.find(rank);
      if (member == by_rank.end()) {
        continue;
      }
      std::vector<DumpGroup>& groups = member->second->groups;
      const auto own = std::ranges::find(
          groups, group.name,
          [](const DumpGroup& one) -> const std::string& { return one.group.name; });
      if (own == groups.end()) {
        groups.push_back({.group = group, .is_listed = false});
      } else if (own->group.ranks.empty()) {
        own->group.ranks = group.ranks;
      }
    }
  }
}

// Without its members a group cannot be matched, nor told from another of that name.
void isolate_unknown_groups(FlightDump& dump) {
  for (DumpGroup& group : dump.groups) {
    if (!group.is_shared || !group.group.position_of(dump.rank)) {
      group.is_shared = false;
      group.group.ranks.clear();
      group.group.name += " of rank " + std::to_string(dump.rank);
    }
  }
}

// When the first operation timed out, or the latest time in any dump if that is later.
std::optional<std::int64_t> moment_of_timeout(std::span<const FlightDump> dumps) {
  std::optional<std::int64_t> latest;
  std::optional<std::int64_t> timeout;
  for (const FlightDump& dump : dumps) {
    latest = std::max(latest, dump.latest_ns);
    for (const DumpEntry& entry : dump.entries) {
      if (is_unfinished(entry.status) && entry.created_ns != 0) {
        const std::int64_t due = entry.created_ns + entry.timeout_ns;
        timeout = std::min(timeout.value_or(due), due);
      }
    }
  }
  return std::max(latest, timeout);
}

// PyTorch gave up on them, so they are a hang though they waited less than one usually must.
void abort_after_short_timeout(FlightDump& dump, std::int64_t moment_ns) {
  constexpr std::int64_t kShortTimeoutNs = 60 * kSecond;
  for (DumpEntry& entry : dump.entries) {
    const bool may_be_waiting = entry.status == Status::running ||
                                (entry.status == Status::queued && !entry.start_was_watched);
    if (may_be_waiting && entry.timeout_ns < kShortTimeoutNs && entry.created_ns != 0 &&
        moment_ns - entry.created_ns >= entry.timeout_ns / 2) {
      entry.status = Status::aborted;
    }
  }
}

Process process_of(const FlightDump& dump, std::uint64_t job) {
  Process process{.rank = dump.rank};
  for (const DumpEntry& entry : dump.entries) {
    if (entry.created_ns != 0 && !process.start_ns) {
      process.start_ns = entry.created_ns;
    }
  }
  process.facts.push_back({std::string(fact::kJob), std::string(fact::kJobOfDumps) + to_hex(job)});
  if (!dump.nccl_version.empty()) {
    process.facts.push_back({std::string(fact::kNcclVersion), dump.nccl_version});
  }
  for (const DumpGroup& group : dump.groups) {
    process.communicators.push_back(group.group.seen_from(dump.rank, job));
  }
  for (const auto& [number, function] : dump.stacks.files) {
    process.facts.push_back(fact_of(number, function));
  }
  for (const auto& [number, frames] : dump.stacks.frames) {
    process.facts.push_back(fact_of(number, frames));
  }
  for (const DumpEntry& entry : dump.entries) {
    if (entry.splits_differ) {
      process.facts.push_back(fact_of(UnmatchedSplits{.comm = dump.groups[entry.group].id,
                                                      .seq = entry.seq.value_or(0),
                                                      .sent = entry.sizes.in.value_or(0),
                                                      .expected = entry.sizes.out.value_or(0)}));
    }
  }
  const auto is_unmatched = [](const DumpEntry& entry) {
    return entry.kind == Kind::coll && !entry.seq;
  };
  if (const auto unmatched = std::ranges::count_if(dump.entries, is_unmatched); unmatched > 0) {
    process.damage.push_back(std::to_string(unmatched) + " collectives in " +
                             dump.file.filename().string() +
                             " cannot be matched with other ranks': this version of PyTorch "
                             "records too little about their groups.");
  }
  return process;
}

// Without a time-out, all that is known is that the dump came after the last time in it.
void set_end(const FlightDump& dump, std::optional<std::int64_t> timeout_ns, Process& process) {
  const bool was_early = dump.overtaken > 0 || dump.is_stale;
  if (timeout_ns) {
    process.heartbeat_ns = was_early ? dump.latest_ns : timeout_ns;
  } else if (dump.latest_ns) {
    process.heartbeat_ns = *dump.latest_ns + kMicrosecond;
  }
  process.timer_heartbeat_ns = process.heartbeat_ns;
}

void import_job(std::span<FlightDump> dumps, std::vector<ImportedProcess>& processes) {
  const int world_size = world_size_of(dumps);
  complete_groups(dumps, world_size);
  std::uint64_t job = 0;
  for (FlightDump& dump : dumps) {
    job = hash_combine(job, static_cast<std::uint64_t>(dump.latest_ns.value_or(dump.rank)));
    isolate_unknown_groups(dump);
    fold_batches(dump);
  }
  for (FlightDump& dump : dumps) {
    for (DumpGroup& group : dump.groups) {
      group.id = group.group.id(job);
      group.position = group.group.position_of(dump.rank);
    }
  }
  match_dumps(dumps);
  mark_unmatched_splits(dumps);

  const bool is_unsettled = std::ranges::any_of(dumps, [](const FlightDump& dump) {
    return std::ranges::any_of(dump.entries, is_unfinished, &DumpEntry::status);
  });
  const std::optional<std::int64_t> timeout_ns =
      shows_final_state(dumps, world_size) ? moment_of_timeout(dumps) : std::nullopt;
  for (FlightDump& dump : dumps) {
    if (timeout_ns) {
      abort_after_short_timeout(dump, *timeout_ns);
    }
    Process process = process_of(dump, job);
    process.world_size = world_size;
    set_end(dump, timeout_ns, process);
    if (is_unsettled) {
      process.facts.push_back({std::string(fact::kAssumedEnd),
                               std::string(timeout_ns ? kEndsAtTimeout : kEndsAtLastEntry)});
    }
    dump.stacks = {};
    processes.push_back(
        {dump.file, Format::flight_recorder,
         std::make_unique<MemorySource<DumpEntry>>(std::move(process), std::move(dump.entries))});
  }
}

}  // namespace

std::vector<ImportedProcess> import_dumps(std::vector<FlightDump> dumps) {
  drop_copies(dumps);
  std::vector<Sibling> siblings;
  siblings.reserve(dumps.size());
  for (const FlightDump& dump : dumps) {
    siblings.push_back({series_of(dump), dump.rank, dump.world_size, dump.latest_ns});
  }
  std::vector<ImportedProcess> processes;
  for (const std::vector<std::size_t>& members : group_into_jobs(siblings)) {
    std::vector<FlightDump> job;
    job.reserve(members.size());
    for (const std::size_t index : members) {
      job.push_back(std::move(dumps[index]));
    }
    import_job(job, processes);
  }
  return processes;
}

}  // namespace nccltap::importers
