#include "cli/duplicates.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <tuple>
#include <utility>

#include "model/numbers.h"

namespace nccltap::cli {
namespace {

// Containers repeat host names and pids, so the start and the communicators decide.
bool is_same_process(const Process& left, const Process& right) {
  if (!left.start_ns || !right.start_ns) {
    return false;
  }
  // A spreadsheet keeps only 15 digits.
  const double apart = static_cast<double>(*left.start_ns) - static_cast<double>(*right.start_ns);
  if (std::abs(apart) > kMillisecond) {
    return false;
  }
  if (left.communicators.empty() || right.communicators.empty()) {
    return true;
  }
  const auto is_same_member = [](const Communicator& one, const Communicator& other) {
    return one.id == other.id && one.rank == other.rank;
  };
  return std::ranges::find_first_of(left.communicators, right.communicators, is_same_member) !=
         left.communicators.end();
}

auto gaps_in(const Process& process) {
  return std::tuple(process.dropped, process.damage.size());
}

}  // namespace

void drop_duplicates(std::vector<Source>& sources) {
  using PidAndRank = std::pair<std::optional<std::int64_t>, std::optional<int>>;
  std::map<PidAndRank, std::vector<std::size_t>> alike;
  std::vector<Source> kept;
  for (Source& source : sources) {
    const Process& process = source.rows->process();
    std::vector<std::size_t>& suspects = alike[{process.pid, process.rank}];
    const auto twin = std::ranges::find_if(suspects, [&](std::size_t index) {
      return is_same_process(kept[index].rows->process(), process);
    });
    if (twin == suspects.end()) {
      suspects.push_back(kept.size());
      kept.push_back(std::move(source));
    } else if (gaps_in(process) < gaps_in(kept[*twin].rows->process())) {
      kept[*twin] = std::move(source);
    }
  }
  sources = std::move(kept);
}

}  // namespace nccltap::cli
