#include "importers/flight_recorder/groups.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "importers/siblings.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

// Names are counted in order of creation, unless the job asked for hashes.
std::vector<DumpGroup*> in_order_of_creation(std::vector<DumpGroup>& groups) {
  std::map<int, DumpGroup*> by_number;
  for (DumpGroup& group : groups) {
    const std::optional<int> number = parse_integer<int>(group.group.name);
    if (!number) {
      return {};
    }
    by_number[*number] = &group;
  }
  std::vector<DumpGroup*> ordered;
  ordered.reserve(by_number.size());
  for (const auto& [number, group] : by_number) {
    ordered.push_back(group);
  }
  return ordered;
}

// Local ids rise in order of creation too. So where as many ids as names lie between two groups
// whose ids are known, they pair up.
void infer_local_ids(const std::map<std::int64_t, GroupProgress>& by_local_id,
                     std::vector<DumpGroup>& groups) {
  std::vector<DumpGroup*> unknown;
  auto next_id = by_local_id.begin();
  const auto pair_up_before = [&](std::optional<std::int64_t> known_id) {
    std::vector<std::int64_t> ids;
    for (; next_id != by_local_id.end() && (!known_id || next_id->first <= *known_id); ++next_id) {
      if (next_id->first != known_id) {
        ids.push_back(next_id->first);
      }
    }
    for (std::size_t index = 0; ids.size() == unknown.size() && index < ids.size(); ++index) {
      unknown[index]->local_id = ids[index];
    }
    unknown.clear();
  };
  for (DumpGroup* group : in_order_of_creation(groups)) {
    if (group->local_id) {
      pair_up_before(group->local_id);
    } else {
      unknown.push_back(group);
    }
  }
  pair_up_before(std::nullopt);
}

// A rank lists only groups that it belongs to. Nothing if no group lists its members.
std::optional<std::vector<int>> members_of_all(const std::vector<DumpGroup>& groups) {
  std::optional<std::vector<int>> common;
  for (const DumpGroup& group : groups) {
    std::vector<int> members = group.group.ranks;
    if (members.empty()) {
      continue;
    }
    std::ranges::sort(members);
    if (common) {
      std::erase_if(*common, [&](int rank) { return !std::ranges::binary_search(members, rank); });
    } else {
      common = std::move(members);
    }
  }
  return common;
}

std::optional<int> rank_from_transfers(const std::map<std::uint32_t, int>& positions,
                                       const std::vector<DumpGroup>& groups) {
  for (const auto& [number, position] : positions) {
    const TorchGroup& group = groups[number].group;
    if (std::cmp_less(position, group.ranks.size())) {
      return group.ranks[static_cast<std::size_t>(position)];
    }
  }
  return std::nullopt;
}

std::optional<int> own_rank(const std::map<std::uint32_t, int>& positions, const FlightDump& dump) {
  const std::optional<std::vector<int>> possible = members_of_all(dump.groups);
  if (possible && possible->size() == 1) {
    return possible->front();
  }
  for (const int candidate : rank_candidates_in(dump.file)) {
    // Where no rank is in all groups, the list is not the rank's own, and rules out none.
    if (!possible || possible->empty() || std::ranges::binary_search(*possible, candidate)) {
      return candidate;
    }
  }
  return rank_from_transfers(positions, dump.groups);
}

}  // namespace

bool is_default_group(const TorchGroup& group) {
  return group.description == "default_pg" || (group.name == "0" && group.description.empty());
}

void place_progress(std::map<std::int64_t, GroupProgress> by_local_id, FlightDump& dump) {
  infer_local_ids(by_local_id, dump.groups);
  for (DumpGroup& group : dump.groups) {
    if (group.local_id) {
      if (const auto node = by_local_id.extract(*group.local_id)) {
        group.progress = node.mapped();
      }
    }
  }
  for (const auto& [local_id, progress] : by_local_id) {
    dump.unplaced_progress.push_back(progress);
  }
}

void find_own_rank(const std::map<std::uint32_t, int>& positions, FlightDump& dump) {
  const std::optional<int> rank = own_rank(positions, dump);
  if (!rank) {
    refuse(dump.file,
           "cannot tell whose dump this is: end the file's name with its rank, as PyTorch does");
  }
  dump.rank = *rank;
  for (const DumpGroup& group : dump.groups) {
    if (is_default_group(group.group) && !group.group.ranks.empty()) {
      dump.world_size = static_cast<int>(group.group.ranks.size());
    }
  }
}

}  // namespace nccltap::importers
