#include "importers/siblings.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "importers/bytes/text.h"
#include "importers/limits.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

using Indices = std::vector<std::size_t>;

// Longer than the usual timeouts, by which one rank's last call may precede another's.
constexpr std::int64_t kLongestGapNs = 3600 * kSecond;

struct SiblingSet {
  Indices files;
  std::set<int> ranks;
  std::set<std::string_view> series;
  std::optional<int> world_size;
  std::optional<std::int64_t> time_ns;
  bool repeats_a_rank = false;

  void add(std::span<const Sibling> all, std::size_t index) {
    const Sibling& file = all[index];
    files.push_back(index);
    series.insert(file.series);
    repeats_a_rank = (file.rank && !ranks.insert(*file.rank).second) || repeats_a_rank;
    world_size = std::max(world_size, file.world_size);
    time_ns = std::max(time_ns, file.time_ns);
  }
};

// Into parts in which no rank repeats.
void cut_at_pauses(std::span<const Sibling> all, Indices series, std::vector<SiblingSet>& parts) {
  const auto time_of = [&](std::size_t index) { return all[index].time_ns.value_or(0); };
  std::ranges::stable_sort(series, {}, time_of);
  std::vector<std::span<const std::size_t>> pending{series};
  while (!pending.empty()) {
    const std::span<const std::size_t> files = pending.back();
    pending.pop_back();
    SiblingSet part;
    std::size_t cut = 1;
    for (std::size_t at = 0; at < files.size(); ++at) {
      part.add(all, files[at]);
      const auto pause_before = [&](std::size_t place) {
        return time_of(files[place]) - time_of(files[place - 1]);
      };
      cut = at > 0 && pause_before(at) > pause_before(cut) ? at : cut;
    }
    if (part.repeats_a_rank) {
      pending.push_back(files.subspan(cut));
      pending.push_back(files.first(cut));
    } else {
      parts.push_back(std::move(part));
    }
  }
}

// How far apart they are in time, if they can be one job.
std::optional<std::int64_t> distance(const SiblingSet& job, const SiblingSet& part) {
  const auto is_taken = [&](int rank) { return job.ranks.contains(rank); };
  const bool sizes_differ = job.world_size && part.world_size && job.world_size != part.world_size;
  if (sizes_differ || job.series.contains(*part.series.begin()) ||
      std::ranges::any_of(part.ranks, is_taken)) {
    return std::nullopt;
  }
  const std::int64_t gap = job.time_ns && part.time_ns ? std::abs(*job.time_ns - *part.time_ns) : 0;
  return gap <= kLongestGapNs ? std::optional(gap) : std::nullopt;
}

void join_nearest(std::span<const Sibling> all, SiblingSet part, std::vector<SiblingSet>& jobs) {
  SiblingSet* nearest = nullptr;
  std::int64_t least = kLongestGapNs + 1;
  for (SiblingSet& job : jobs) {
    const std::optional<std::int64_t> gap = distance(job, part);
    if (gap && *gap < least) {
      nearest = &job;
      least = *gap;
    }
  }
  if (nearest == nullptr) {
    jobs.push_back(std::move(part));
    return;
  }
  for (const std::size_t index : part.files) {
    nearest->add(all, index);
  }
}

struct NumberInName {
  int value = 0;
  bool follows_rank = false;
};

std::vector<NumberInName> numbers_in(const std::filesystem::path& file) {
  const std::string name = file.filename().string();
  std::vector<NumberInName> numbers;
  for (auto at = std::ranges::find_if(name, is_digit); at != name.end();) {
    const auto end = std::find_if_not(at, name.end(), is_digit);
    const std::optional<int> value = parse_integer<int>({at, end});
    if (value && *value < limit::kRanks) {
      const std::string before = folded({name.begin(), at});
      numbers.push_back({*value, before.ends_with("rank") && !before.ends_with("localrank")});
    }
    at = std::find_if(end, name.end(), is_digit);
  }
  return numbers;
}

}  // namespace

std::vector<Indices> group_into_jobs(std::span<const Sibling> files) {
  std::map<std::string_view, Indices> by_series;
  for (std::size_t index = 0; index < files.size(); ++index) {
    by_series[files[index].series].push_back(index);
  }
  std::vector<SiblingSet> parts;
  for (auto& [name, series] : by_series) {
    cut_at_pauses(files, std::move(series), parts);
  }
  std::vector<SiblingSet> jobs;
  for (SiblingSet& part : parts) {
    join_nearest(files, std::move(part), jobs);
  }
  std::vector<Indices> groups;
  groups.reserve(jobs.size());
  for (SiblingSet& job : jobs) {
    std::ranges::stable_sort(job.files, {}, [&](std::size_t index) { return files[index].rank; });
    groups.push_back(std::move(job.files));
  }
  return groups;
}

std::vector<int> rank_candidates_in(const std::filesystem::path& file) {
  std::vector<NumberInName> numbers = numbers_in(file);
  std::ranges::reverse(numbers);
  std::ranges::stable_sort(numbers, std::greater<>(), &NumberInName::follows_rank);
  std::vector<int> candidates(numbers.size());
  std::ranges::transform(numbers, candidates.begin(), &NumberInName::value);
  return candidates;
}

std::optional<int> rank_named_in(const std::filesystem::path& file) {
  const std::vector<NumberInName> numbers = numbers_in(file);
  const auto found = std::ranges::find_if(numbers, &NumberInName::follows_rank);
  return found == numbers.end() ? std::nullopt : std::optional(found->value);
}

}  // namespace nccltap::importers
