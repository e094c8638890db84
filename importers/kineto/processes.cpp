#include "importers/kineto/processes.h"

#include <algorithm>
#include <cstdlib>

#include "importers/bytes/byte_stream.h"
#include "importers/limits.h"
#include "importers/siblings.h"

namespace nccltap::importers {
namespace {

// PyTorch notes the rank's own place only for a collective without a root.
std::optional<int> rank_noted_in(const CollectiveNotes& notes, const TraceHeader& header) {
  const std::optional<Op> op = notes.group_rank ? parse_torch_op(notes.name) : std::nullopt;
  if (!notes.group_rank || !op || kind_of(*op) != Kind::coll || has_root(*op)) {
    return std::nullopt;
  }
  const auto position = static_cast<std::size_t>(*notes.group_rank);
  if (const std::vector<int> ranks = parse_rank_list(notes.group_ranks); position < ranks.size()) {
    return ranks[position];
  }
  const bool is_world =
      notes.group_name == "0" || (header.world_size && notes.group_size == header.world_size);
  return is_world ? notes.group_rank : std::nullopt;
}

}  // namespace

TraceProcesses::ProcessKey TraceProcesses::mark_of(const TraceEvent& event) {
  return {event.rank, event.rank ? "" : event.pid_label};
}

void TraceProcesses::learn(const TraceEvent& event) {
  ++position_;
  if (event.is_kernel() && (event.rank || !event.pid_label.empty())) {
    by_mark_.try_emplace(mark_of(event), by_mark_.size());
  } else if (event.is_launch()) {
    const std::size_t process = by_pid_.try_emplace(event.pid, by_pid_.size()).first->second;
    launches_.push_back({event.correlation.value_or(0), position_, process});
  }
}

std::size_t TraceProcesses::settle(const std::filesystem::path& file, const TraceHeader& header) {
  const std::size_t count =
      is_marked() ? by_mark_.size() : std::max<std::size_t>(by_pid_.size(), 1);
  if (count == 1) {
    return count;
  }
  std::size_t size_of_header = 1 + header.gpu_names.size();
  for (const TorchGroup& group : header.groups) {
    size_of_header += 1 + group.ranks.size();
  }
  if (count > limit::kRanks || count * size_of_header > limit::kGroupMembers) {
    refuse(file, "holds too many ranks (" + std::to_string(count) + "): use their own traces");
  }
  std::ranges::stable_sort(launches_, {}, &LaunchingCall::correlation);
  position_ = 0;
  header_ = header;
  noted_ranks_.resize(count);
  return count;
}

// Each process counts its own launches, so several have that number. A kernel is written beside
// its own.
std::optional<std::size_t> TraceProcesses::launcher_of(std::int64_t correlation) const {
  const auto alike =
      std::ranges::equal_range(launches_, correlation, {}, &LaunchingCall::correlation);
  if (alike.empty()) {
    return std::nullopt;
  }
  return std::ranges::min(
             alike, {},
             [&](const LaunchingCall& launch) { return std::abs(launch.position - position_); })
      .process;
}

std::optional<std::size_t> TraceProcesses::find_process(const TraceEvent& event) {
  if (is_marked()) {
    const auto found = by_mark_.find(mark_of(event));
    return found == by_mark_.end() ? std::nullopt : std::optional(found->second);
  }
  if (event.is_kernel()) {
    const auto launcher = event.correlation ? launcher_of(*event.correlation) : std::nullopt;
    return launcher ? launcher : latest_;
  }
  const auto found = by_pid_.find(event.pid);
  return found == by_pid_.end() || event.is_on_gpu() ? std::nullopt : std::optional(found->second);
}

std::optional<std::size_t> TraceProcesses::place(const TraceEvent& event) {
  ++position_;
  const std::optional<std::size_t> process = find_process(event);
  if (process) {
    latest_ = process;
    std::optional<int>& rank = noted_ranks_[*process];
    rank = rank ? rank : rank_noted_in(event.notes, header_);
  }
  return process;
}

std::vector<TraceHeader> TraceProcesses::headers() const {
  std::vector<TraceHeader> headers(noted_ranks_.size(), header_);
  for (std::size_t process = 0; process < headers.size(); ++process) {
    headers[process].rank = noted_ranks_[process];
    headers[process].host.clear();
  }
  for (const auto& [mark, process] : by_mark_) {
    const auto& [given, label] = mark;
    std::optional<int>& rank = headers[process].rank;
    const std::vector<int> numbers = rank_candidates_in(label);
    if (is_marked() && given) {
      rank = given;
    } else if (is_marked() && !rank && numbers.size() == 1) {
      rank = numbers.front();
    }
  }
  for (TraceHeader& header : headers) {
    // The groups that one split makes share a name.
    std::erase_if(header.groups, [&](const TorchGroup& group) {
      return !group.position_of(header.rank.value_or(-1));
    });
  }
  return headers;
}

}  // namespace nccltap::importers
