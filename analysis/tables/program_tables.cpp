#include "analysis/tables/program_tables.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "analysis/run/gaps.h"
#include "analysis/tables/call_sites.h"
#include "model/program_facts.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostRangesSummed = 100'000;
constexpr std::size_t kMostRangesListed = 5'000;

// From its first NCCL call to its last heartbeat, less its pauses. 0 if unknown.
std::int64_t recorded_time_of(const Process& process) {
  const std::optional<std::int64_t> start = plausible(process.start_ns);
  const std::optional<std::int64_t> end = plausible(process.heartbeat_ns);
  if (!start || !end || *end < *start) {
    return 0;
  }
  return std::max<std::int64_t>(*end - *start - time_paused(process, *start, *end), 0);
}

class RangeTable {
 public:
  void add(const Process& process) {
    const std::int64_t recorded_ns = recorded_time_of(process);
    for (const RangeTotal& total : range_totals_of(process)) {
      Sums* sums = sums_of(total.path);
      if (sums == nullptr) {
        continue;
      }
      RangeStats& stats = sums->stats;
      // The ranks that disagree on it cannot all be right, so any fixed choice will do.
      stats.category = std::max(stats.category, total.category);
      ++stats.processes;
      add_to(stats.calls, total.calls);
      add_to(stats.total_ns, total.total_ns);
      keep_least(stats.min_ns, std::optional(total.min_ns));
      keep_greatest(stats.max_ns, std::optional(total.max_ns));
      if (recorded_ns > 0) {
        sums->inside_ns += static_cast<double>(total.total_ns);
        sums->recorded_ns += static_cast<double>(recorded_ns);
      }
    }
  }

  // It counts for its own range and for each one around that.
  void add(const CallSite& site) {
    for (std::string_view path = site.range; !path.empty();) {
      if (Sums* sums = sums_of(path)) {
        sums->stats.ops += site.calls;
        add_to(sums->stats.gpu_total_ns, site.gpu_total_ns);
      }
      const std::size_t last = path.rfind(kRangeSeparator);
      path = path.substr(0, last == std::string_view::npos ? 0 : last);
    }
  }

  void fill(Result& result) && {
    std::vector<RangeStats>& ranges = result.ranges;
    for (auto& [path, sums] : by_path_) {
      RangeStats& stats = ranges.emplace_back(std::move(sums.stats));
      stats.path = path;
      if (stats.calls > 0) {
        stats.mean_ns = stats.total_ns / stats.calls;
      }
      if (sums.recorded_ns > 0) {
        stats.share_of_run = std::min(sums.inside_ns / sums.recorded_ns, 1.0);
      }
    }
    std::ranges::stable_sort(ranges, std::greater{}, [](const RangeStats& stats) {
      return stats.calls > 0 ? stats.total_ns : stats.gpu_total_ns;
    });
    if (ranges.size() > kMostRangesListed) {
      ranges.resize(kMostRangesListed);
      result.notes.push_back({.topic = NoteTopic::more_ranges, .count = kMostRangesListed});
    }
  }

 private:
  struct Sums {
    RangeStats stats;
    // Of the processes whose time is known.
    double inside_ns = 0;
    double recorded_ns = 0;
  };

  // Null for a new path once the table is full.
  Sums* sums_of(std::string_view path) {
    if (const auto found = by_path_.find(path); found != by_path_.end()) {
      return &found->second;
    }
    return by_path_.size() < kMostRangesSummed ? &by_path_[std::string(path)] : nullptr;
  }

  std::map<std::string, Sums, std::less<>> by_path_;
};

int rank_on(const Layout& layout, int source, std::optional<int> device) {
  const std::span<const int> ranks = layout.ranks_of(source);
  const auto found =
      std::ranges::find(ranks, device, [&](int rank) { return layout.ranks[rank].device; });
  return found == ranks.end() ? ranks.front() : *found;
}

void raise_peak(std::optional<MemoryPeak>& peak, MemoryPeak reading) {
  const std::int64_t least = peak ? std::min(peak->least_bytes, reading.bytes) : reading.bytes;
  if (!peak || reading.bytes > peak->bytes) {
    peak = std::move(reading);
  }
  peak->least_bytes = least;
}

std::vector<MemoryPeak> memory_peaks_in(const Layout& layout) {
  constexpr std::array<std::string_view, 3> kMeasures{"used", "reserved", "allocated"};
  std::array<std::optional<MemoryPeak>, kMeasures.size()> peaks;
  for (int source = 0; source < std::ssize(layout.sources); ++source) {
    const Process& process = layout.sources[source]->process();
    for (const MemoryUse& use : memory_peaks_of(process)) {
      const Rank& rank = layout.ranks[rank_on(layout, source, use.device)];
      // The allocator's own peak also covers the time between snapshots.
      const std::array values{use.used, use.reserved, std::max(use.allocated, use.peak)};
      for (std::size_t index = 0; index < values.size(); ++index) {
        if (const std::optional<std::int64_t>& bytes = values[index]) {
          raise_peak(peaks[index], {.measure = std::string(kMeasures[index]),
                                    .bytes = *bytes,
                                    .rank = rank.global,
                                    .host = process.host,
                                    .device = use.device ? use.device : rank.device});
        }
      }
    }
  }
  std::vector<MemoryPeak> known;
  for (std::optional<MemoryPeak>& peak : peaks) {
    if (peak) {
      known.push_back(std::move(*peak));
    }
  }
  return known;
}

}  // namespace

void add_program_tables(const ScannedJob& job, Result& result) {
  result.call_sites = call_sites_of(job.scan.sites, result.operations);
  RangeTable ranges;
  for (const RowSource* source : job.layout.sources) {
    ranges.add(source->process());
  }
  for (const CallSite& site : result.call_sites) {
    ranges.add(site);
  }
  std::move(ranges).fill(result);
  result.memory = memory_peaks_in(job.layout);
}

}  // namespace nccltap::analysis
