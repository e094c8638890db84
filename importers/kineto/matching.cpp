#include "importers/kineto/matching.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "importers/kineto/alignment.h"
#include "importers/kineto/transfers.h"

namespace nccltap::importers {
namespace {

// One rank's part in what may be one communicator.
struct Part {
  KinetoTrace* trace = nullptr;
  std::vector<TracedKernel*> collectives;
  std::vector<TracedKernel*> transfers;
  // The place of its first collective among those of the first part.
  std::optional<std::ptrdiff_t> shift;
};

void add_to(Part& part, KinetoTrace& trace, TracedKernel& kernel) {
  part.trace = &trace;
  (kernel.kind == Kind::coll ? part.collectives : part.transfers).push_back(&kernel);
}

void put_longest_first(std::vector<Part>& parts) {
  std::ranges::stable_sort(parts, std::greater<>(),
                           [](const Part& part) { return part.collectives.size(); });
}

void number_by_shift(const std::vector<Part>& parts) {
  std::ptrdiff_t earliest = 0;
  for (const Part& part : parts) {
    earliest = std::min(earliest, part.shift.value_or(0));
  }
  for (const Part& part : parts) {
    if (!part.shift) {
      continue;
    }
    std::int64_t seq = *part.shift - earliest;
    for (TracedKernel* kernel : part.collectives) {
      kernel->seq = seq++;
    }
  }
}

bool has_recorded_seq(const Part& part) {
  std::int64_t previous = 0;
  for (const TracedKernel* kernel : part.collectives) {
    if (!kernel->recorded_seq || *kernel->recorded_seq <= previous) {
      return false;
    }
    previous = *kernel->recorded_seq;
  }
  return true;
}

void number_collectives(std::vector<Part>& parts) {
  if (std::ranges::all_of(parts, has_recorded_seq)) {
    for (const Part& part : parts) {
      for (TracedKernel* kernel : part.collectives) {
        kernel->seq = kernel->recorded_seq.value_or(1) - 1;
      }
    }
    return;
  }
  put_longest_first(parts);
  // Should the first be the odd one out, the second still matches the rest.
  for (std::size_t reference = 0; reference < std::min<std::size_t>(2, parts.size()); ++reference) {
    std::size_t aligned = 0;
    for (Part& part : parts) {
      const bool is_reference = &part == &parts[reference];
      part.shift = is_reference ? 0 : align_lanes(parts[reference].collectives, part.collectives);
      aligned += part.shift ? 1 : 0;
    }
    if (aligned > 1 || parts.size() == 1) {
      number_by_shift(parts);
      return;
    }
  }
}

void number_transfers(const std::vector<Part>& parts, const TorchGroup& group) {
  std::map<std::pair<int, int>, TracedChannel> channels;
  for (const Part& part : parts) {
    const std::optional<int> own = group.position_of(part.trace->header.rank.value_or(-1));
    for (TracedKernel* kernel : part.transfers) {
      if (own && kernel->peer) {
        TracedChannel::End& end = kernel->op == Op::send ? channels[{*own, *kernel->peer}].sender
                                                         : channels[{*kernel->peer, *own}].receiver;
        end.trace = part.trace;
        end.kernels.push_back(kernel);
      }
    }
  }
  for (const auto& [ends, channel] : channels) {
    pair_transfers(channel);
  }
}

// The group of that name, if the trace knows its members and is one of them.
const TorchGroup* known_group(const KinetoTrace& trace, std::optional<std::uint32_t> number) {
  const TorchGroup* group = number ? &trace.groups[*number] : nullptr;
  const bool is_member =
      group != nullptr && trace.header.rank && group->position_of(*trace.header.rank);
  return is_member ? group : nullptr;
}

void match_named_groups(std::span<KinetoTrace> traces) {
  std::map<CommId, std::pair<const TorchGroup*, std::vector<Part>>> groups;
  for (KinetoTrace& trace : traces) {
    std::map<std::optional<std::uint32_t>, Part> own;
    for (TracedKernel& kernel : trace.kernels) {
      add_to(own[kernel.group], trace, kernel);
    }
    for (auto& [number, part] : own) {
      if (const TorchGroup* group = known_group(trace, number)) {
        auto& [members, parts] = groups[group->id(0)];
        members = group;
        parts.push_back(std::move(part));
      }
    }
  }
  for (auto& [id, group] : groups) {
    number_collectives(group.second);
  }
  for (const auto& [id, group] : groups) {
    number_transfers(group.second, *group.first);
  }
}

void give_group(const Part& part, TorchGroup group) {
  const auto number = static_cast<std::uint32_t>(part.trace->groups.size());
  part.trace->groups.push_back(std::move(group));
  for (const std::vector<TracedKernel*>* kernels : {&part.collectives, &part.transfers}) {
    for (TracedKernel* kernel : *kernels) {
      kernel->group = number;
    }
  }
}

// Before PyTorch 2.8 each group has a stream of its own, which stands in for its name.
std::vector<Part> parts_without_members(std::span<KinetoTrace> traces) {
  std::vector<Part> parts;
  for (KinetoTrace& trace : traces) {
    std::vector<bool> is_known(trace.groups.size());
    for (std::uint32_t number = 0; number < trace.groups.size(); ++number) {
      is_known[number] = known_group(trace, number) != nullptr;
    }
    using Key = std::tuple<std::optional<std::uint32_t>, std::optional<int>, std::optional<int>,
                           std::optional<std::int64_t>>;
    std::map<Key, Part> own;
    for (TracedKernel& kernel : trace.kernels) {
      if (!kernel.group || !is_known[*kernel.group]) {
        const std::optional<std::int64_t> stream = kernel.group ? std::nullopt : kernel.stream;
        add_to(own[{kernel.group, kernel.group_size, kernel.device, stream}], trace, kernel);
      }
    }
    for (auto& [key, part] : own) {
      parts.push_back(std::move(part));
    }
  }
  put_longest_first(parts);
  return parts;
}

// Takes the first part, and from each other rank the one part that aligns with it.
std::vector<Part> take_aligned(std::vector<Part>& parts) {
  std::map<const KinetoTrace*, int> aligned_of;
  for (Part& part : parts) {
    const bool may_join = part.trace != parts.front().trace && part.trace->header.rank;
    part.shift = may_join ? align_lanes(parts.front().collectives, part.collectives) : std::nullopt;
    aligned_of[part.trace] += part.shift ? 1 : 0;
  }
  parts.front().shift = 0;
  std::vector<Part> taken;
  std::vector<Part> rest;
  for (Part& part : parts) {
    const bool is_taken = part.shift && aligned_of[part.trace] <= 1;
    (is_taken ? taken : rest).push_back(std::move(part));
  }
  parts = std::move(rest);
  return taken;
}

// The members of the group that these parts make up. Empty if that is in doubt.
std::vector<int> members_of(const std::vector<Part>& parts, std::size_t traces) {
  const Part& first = parts.front();
  const std::optional<int> world_size = first.trace->header.world_size;
  if (first.collectives.empty() || !first.trace->header.rank) {
    return {};
  }
  const std::optional<int> size = first.collectives.front()->group_size;
  const bool has_all_found = parts.size() == traces && traces > 1;
  std::vector<int> ranks;
  if (world_size && (size ? size == world_size : has_all_found)) {
    ranks.resize(static_cast<std::size_t>(*world_size));
    std::iota(ranks.begin(), ranks.end(), 0);
    return ranks;
  }
  // Otherwise a rank whose trace is missing might be a member too.
  const bool has_every_trace = world_size ? std::cmp_equal(traces, *world_size) : has_all_found;
  if (size ? std::cmp_equal(parts.size(), *size) : has_every_trace && parts.size() > 1) {
    for (const Part& part : parts) {
      ranks.push_back(part.trace->header.rank.value_or(0));
    }
    std::ranges::sort(ranks);
  }
  return ranks;
}

std::string own_name_of(const Part& part) {
  const TracedKernel& kernel =
      *(part.collectives.empty() ? part.transfers : part.collectives).front();
  const std::string name = kernel.group ? part.trace->groups[*kernel.group].name
                                        : "stream " + std::to_string(kernel.stream.value_or(0));
  const std::optional<int> rank = part.trace->header.rank;
  return name + " of " +
         (rank ? "rank " + std::to_string(*rank) : part.trace->file.filename().string());
}

void match_other_kernels(std::span<KinetoTrace> traces) {
  int inferred = 0;
  for (std::vector<Part> parts = parts_without_members(traces); !parts.empty();) {
    const std::vector<Part> aligned = take_aligned(parts);
    const std::vector<int> members = members_of(aligned, traces.size());
    if (members.empty()) {
      for (const Part& part : aligned) {
        give_group(part, {.name = own_name_of(part)});
      }
      continue;
    }
    number_by_shift(aligned);
    const std::string name = "inferred group " + std::to_string(++inferred);
    for (const Part& part : aligned) {
      give_group(part, {.name = name, .ranks = members});
    }
  }
}

}  // namespace

void match_traces(std::span<KinetoTrace> traces) {
  match_named_groups(traces);
  match_other_kernels(traces);
}

}  // namespace nccltap::importers
