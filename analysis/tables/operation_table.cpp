#include "analysis/tables/operation_table.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <tuple>
#include <utility>

#include "analysis/match/split.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/row_times.h"
#include "model/bandwidth.h"

namespace nccltap::analysis {
namespace {

// Experts and variable batches give nearly every call a size of its own.
constexpr std::size_t kMostSizes = 64;

OperationSizes* find_sizes(std::vector<OperationSizes>& operations, Op op,
                           std::string_view other_name) {
  for (OperationSizes& sizes : operations) {
    if (sizes.op == op && (op != Op::other || sizes.name == other_name)) {
      return &sizes;
    }
  }
  return nullptr;
}

void move_to_buckets(OperationSizes& sizes) {
  sizes.bucketed = true;
  std::map<std::int64_t, OperationTally> buckets;
  for (const auto& [bytes, tally] : sizes.by_size) {
    OperationTally& bucket = buckets[sizes.key_of(bytes)];
    bucket.merge(tally);
    bucket.ranks = std::max(bucket.ranks, tally.ranks);
  }
  sizes.by_size = std::move(buckets);
}

void merge_sizes(OperationSizes& into, OperationSizes& from) {
  if (into.bucketed != from.bucketed) {
    move_to_buckets(into.bucketed ? from : into);
  }
  for (auto& [key, tally] : from.by_size) {
    const auto found = into.by_size.find(key);
    if (found == into.by_size.end()) {
      into.by_size.emplace(key, std::move(tally));
    } else {
      found->second.merge(tally);
      found->second.ranks += tally.ranks;
    }
  }
  into.bound_sizes();
}

void set_times(const OperationTally& tally, OperationStats& stats) {
  const Histogram& times = tally.gpu_times;
  stats.timed = times.count();
  stats.gpu_total_ns = tally.gpu_total_ns;
  if (stats.timed > 0) {
    stats.time = {.min_ns = times.min(),
                  .mean_ns = tally.gpu_total_ns / stats.timed,
                  .p50_ns = times.quantile(0.5),
                  .p99_ns = times.quantile(0.99),
                  .max_ns = times.max()};
  }
  if (tally.host_calls > 0) {
    stats.host_mean_ns = tally.host_total_ns / tally.host_calls;
  }
  stats.with_wait = tally.with_wait;
  if (tally.with_wait == 0 || stats.timed == 0) {
    return;
  }
  // Long calls are the likeliest to be split, and are long by waiting. So it is their share of
  // waiting that stands for all calls, not their mean.
  const double waiting = tally.split_ns > 0 ? tally.wait_ns / tally.split_ns : 0;
  const double mean_ns = static_cast<double>(tally.gpu_total_ns) / static_cast<double>(stats.timed);
  stats.wait_mean_ns = std::min(rounded(waiting * mean_ns), tally.gpu_total_ns / stats.timed);
  if (is_resolved(tally.transfer_ns, tally.split_error_ns)) {
    stats.transfer_mean_ns = rounded(tally.transfer_ns / static_cast<double>(tally.with_wait));
  }
}

void set_bandwidths(const OperationTally& tally, Op op, OperationStats& stats) {
  if (tally.rated_ns <= 0 || tally.rated_bytes <= 0) {
    return;
  }
  stats.algbw_gbs = static_cast<double>(tally.rated_bytes) / static_cast<double>(tally.rated_ns);
  if (!stats.comm_size || op == Op::other) {
    return;
  }
  const double factor = bus_factor(op, *stats.comm_size);
  stats.busbw_gbs = *stats.algbw_gbs * factor;
  if (stats.transfer_mean_ns && tally.transfer_ns > 0 && tally.transferred_bytes > 0) {
    stats.transfer_busbw_gbs = tally.transferred_bytes / tally.transfer_ns * factor;
  }
}

void set_steady_figures(const OperationTally& tally, const StartUp& start_up, int ranks,
                        std::int64_t run_duration_ns, OperationStats& stats) {
  const auto found = start_up.parts.find(&tally);
  const OperationTally none;
  const OperationTally& early = found == start_up.parts.end() ? none : found->second;
  SteadyCalls& steady = stats.steady;
  steady.calls = tally.calls - early.calls;
  const auto timed = static_cast<double>(tally.gpu_times.count() - early.gpu_times.count());
  const double duration = static_cast<double>(run_duration_ns) - start_up.length_ns;
  if (timed <= 0 || duration <= 0) {
    return;
  }
  // Under sampling, the timed calls stand for the others.
  const double rate = static_cast<double>(tally.finished - early.finished) / ranks / duration;
  const double mean_ns = static_cast<double>(tally.gpu_total_ns - early.gpu_total_ns) / timed;
  steady.mean_ns = rounded(mean_ns);
  steady.share = std::min(mean_ns * rate, 1.0);
  if (const auto known = static_cast<double>(tally.exposed_calls - early.exposed_calls);
      known > 0) {
    steady.exposed_share =
        std::min(static_cast<double>(tally.exposed_ns - early.exposed_ns) / known * rate, 1.0);
  }
}

OperationStats statistics_of(const ProcessGroup* group, const OperationSizes& sizes,
                             const OperationTally& tally,
                             std::optional<std::int64_t> run_duration_ns, const StartUp& start_up) {
  OperationStats stats{
      .kind = sizes.kind, .op = sizes.name, .calls = tally.calls, .total_bytes = tally.total_bytes};
  int ranks = tally.ranks;
  if (group != nullptr) {
    stats.comm = group->id;
    stats.comm_size = group->size;
    // Which ranks had a size in a bucket depends on the order of merging, and nearly all do.
    ranks = sizes.bucketed ? static_cast<int>(group->endpoints.size()) : ranks;
  }
  if (tally.most_bytes >= 0) {
    stats.bytes = tally.least_bytes;
    stats.max_bytes = tally.most_bytes;
  }
  set_times(tally, stats);
  set_bandwidths(tally, sizes.op, stats);
  if (stats.timed > 0 && run_duration_ns && *run_duration_ns > 0) {
    const double all_calls = static_cast<double>(tally.gpu_total_ns) *
                             static_cast<double>(tally.finished) / static_cast<double>(stats.timed);
    stats.share_of_run = std::min(all_calls / ranks / static_cast<double>(*run_duration_ns), 1.0);
  }
  set_steady_figures(tally, start_up, ranks, run_duration_ns.value_or(0), stats);
  return stats;
}

}  // namespace

void OperationTally::merge(const OperationTally& other) {
  least_bytes = std::min(least_bytes, other.least_bytes);
  most_bytes = std::max(most_bytes, other.most_bytes);
  calls += other.calls;
  finished += other.finished;
  host_calls += other.host_calls;
  add_to(total_bytes, other.total_bytes);
  add_to(gpu_total_ns, other.gpu_total_ns);
  add_to(exposed_ns, other.exposed_ns);
  exposed_calls += other.exposed_calls;
  add_to(host_total_ns, other.host_total_ns);
  add_to(rated_bytes, other.rated_bytes);
  add_to(rated_ns, other.rated_ns);
  gpu_times.merge(other.gpu_times);
}

std::int64_t OperationSizes::key_of(std::int64_t bytes) const {
  if (!bucketed || bytes <= 0) {
    return bytes;
  }
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)));
}

bool OperationSizes::bound_sizes() {
  if (bucketed || by_size.size() <= kMostSizes) {
    return false;
  }
  move_to_buckets(*this);
  return true;
}

void OperationTable::look_up_and_add(int group, const Row& row) {
  const RowFigures figures(row);
  std::vector<OperationSizes>& operations = by_group_[group];
  OperationSizes* sizes = find_sizes(operations, row.op, row.op == Op::other ? row.op_name() : "");
  if (sizes == nullptr) {
    operations.push_back({.kind = row.kind, .op = row.op, .name = std::string(row.op_name())});
    sizes = &operations.back();
  }
  OperationTally& tally = sizes->by_size[sizes->key_of(tallied_size_of(row))];
  tally.add(row, figures);
  recent_.remember(group, row.op, tallied_size_of(row), &tally);
  if (sizes->bound_sizes()) {
    recent_ = {};
  }
}

void OperationTable::merge(OperationTable&& other) {
  for (auto& [group, others] : other.by_group_) {
    std::vector<OperationSizes>& operations = by_group_[group];
    for (OperationSizes& from : others) {
      if (OperationSizes* into = find_sizes(operations, from.op, from.name)) {
        merge_sizes(*into, from);
      } else {
        operations.push_back(std::move(from));
      }
    }
  }
  other.by_group_.clear();
  other.recent_ = {};
  recent_ = {};
}

OperationTally* OperationTable::find(int group, const Row& row) {
  const auto operations = by_group_.find(group);
  if (operations == by_group_.end()) {
    return nullptr;
  }
  OperationSizes* sizes =
      find_sizes(operations->second, row.op, row.op == Op::other ? row.op_name() : "");
  if (sizes == nullptr) {
    return nullptr;
  }
  const auto tally = sizes->by_size.find(sizes->key_of(tallied_size_of(row)));
  return tally == sizes->by_size.end() ? nullptr : &tally->second;
}

std::vector<OperationStats> OperationTable::statistics(const Layout& layout,
                                                       std::optional<std::int64_t> run_duration_ns,
                                                       const StartUp& start_up) const {
  std::vector<OperationStats> table;
  for (const auto& [index, operations] : by_group_) {
    const ProcessGroup* group = index == kNobody ? nullptr : &layout.groups[index];
    for (const OperationSizes& sizes : operations) {
      for (const auto& [key, tally] : sizes.by_size) {
        table.push_back(statistics_of(group, sizes, tally, run_duration_ns, start_up));
        if (key == kVaryingSize) {
          table.back().bytes.reset();
        }
      }
    }
  }
  std::ranges::sort(table, [](const OperationStats& one, const OperationStats& other) {
    return std::tie(other.gpu_total_ns, other.calls, one.comm, one.op, one.bytes) <
           std::tie(one.gpu_total_ns, one.calls, other.comm, other.op, other.bytes);
  });
  return table;
}

}  // namespace nccltap::analysis
