#include "inputs/duplicates.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "model/numbers.h"

namespace nccltap {
namespace {

// By more than a spreadsheet, which keeps only 15 digits, may have rounded.
bool is_later(std::optional<std::int64_t> one_ns, std::optional<std::int64_t> other_ns) {
  return one_ns && other_ns &&
         static_cast<double>(*one_ns) - static_cast<double>(*other_ns) > kMillisecond;
}

// Containers repeat host names and pids, so the start and the communicators decide.
bool is_same_process(const Process& left, const Process& right) {
  if (!left.start_ns || !right.start_ns) {
    return false;
  }
  if (is_later(left.start_ns, right.start_ns) || is_later(right.start_ns, left.start_ns)) {
    return false;
  }
  if (left.communicators.empty() || right.communicators.empty()) {
    return left.rank == right.rank;
  }
  const auto is_same_member = [](const Communicator& one, const Communicator& other) {
    return one.id == other.id && one.rank == other.rank;
  };
  return std::ranges::find_first_of(left.communicators, right.communicators, is_same_member) !=
         left.communicators.end();
}

auto gaps_in(const Process& process) {
  return std::tuple(process.dropped, process.damage.size(), !process.exited);
}

// Time comes first: a rank that was read from an earlier copy than its peers would seem to hang.
bool is_better(const Process& one, const Process& other) {
  if (is_later(other.heartbeat_ns, one.heartbeat_ns)) {
    return false;
  }
  return is_later(one.heartbeat_ns, other.heartbeat_ns) || gaps_in(one) < gaps_in(other);
}

}  // namespace

void drop_duplicates(std::vector<Source>& sources) {
  using PidAndRank = std::pair<std::optional<std::int64_t>, std::optional<int>>;
  std::map<PidAndRank, std::vector<std::size_t>> alike;
  std::vector<Source> kept;
  kept.reserve(sources.size());
  for (Source& source : sources) {
    const Process& process = source.rows->process();
    // A merged file may have the rank that the run gave it, and a journal the one that it took.
    std::vector<std::size_t>& suspects =
        alike[{process.pid, process.pid ? std::nullopt : process.rank}];
    const auto twin = std::ranges::find_if(suspects, [&](std::size_t index) {
      return is_same_process(kept[index].rows->process(), process);
    });
    if (twin == suspects.end()) {
      suspects.push_back(kept.size());
      kept.push_back(std::move(source));
    } else if (is_better(process, kept[*twin].rows->process())) {
      kept[*twin] = std::move(source);
    }
  }
  sources = std::move(kept);
}

}  // namespace nccltap
