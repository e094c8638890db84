#include "analysis/tables/tables.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "analysis/numbers/arithmetic.h"
#include "analysis/run/gaps.h"
#include "model/bandwidth.h"
#include "model/numbers.h"

namespace nccltap::analysis {
namespace {

constexpr int kLongestMatrixSide = 256;

void add_processes(const Layout& layout, Coverage& coverage) {
  std::set<std::string_view> modes;
  for (const RowSource* source : layout.sources) {
    const Process& process = source->process();
    add_to(coverage.dropped, std::max<std::int64_t>(process.dropped, 0));
    if (const std::optional<std::string_view> mode = process.find_fact(fact::kTiming)) {
      modes.insert(*mode);
    }
    coverage.vendor = std::max(coverage.vendor, process.vendor());
    const std::string_view sample = process.find_fact(fact::kSample).value_or("");
    coverage.sample = std::max(coverage.sample, parse_integer<int>(sample).value_or(1));
  }
  for (const std::string_view mode : modes) {
    coverage.timing += coverage.timing.empty() ? "" : "+";
    coverage.timing += mode;
  }
}

}  // namespace

Coverage coverage_of(const ScannedJob& job) {
  const Layout& layout = job.layout;
  Coverage coverage{.missing_ranks = layout.missing_ranks,
                    .processes = static_cast<int>(layout.sources.size()),
                    .start_ns = job.clocks.start_ns()};
  for (std::size_t index = 0; index < layout.ranks.size(); ++index) {
    const bool repeats = index > 0 && layout.ranks[index - 1].global == layout.ranks[index].global;
    coverage.ranks_found += repeats ? 0 : 1;
    const RankScan& rank = job.scan.ranks[index];
    coverage.ops += rank.ops;
    coverage.timed += rank.timed;
    coverage.captured += rank.captured;
    coverage.replayed += rank.replayed;
    coverage.unfinished += rank.unfinished;
    coverage.setup_calls += rank.setup_calls;
    for (const Failures& failures : rank.failures) {
      coverage.errors += failures.count;
    }
  }
  coverage.ranks_expected = std::max(layout.ranks_expected, coverage.ranks_found);
  coverage.hosts =
      static_cast<int>(std::ssize(layout.hosts) - std::ranges::count(layout.hosts, ""));
  if (coverage.start_ns) {
    coverage.duration_ns = rounded(job.clocks.duration_ns());
  }
  add_processes(layout, coverage);
  return coverage;
}

std::optional<std::int64_t> recorded_duration_of(const ScannedJob& job) {
  const std::optional<std::int64_t> start = job.clocks.start_ns();
  if (!start) {
    return std::nullopt;
  }
  const Layout& layout = job.layout;
  const double duration = job.clocks.duration_ns();
  double paused = 0;
  for (int rank = 0; rank < std::ssize(layout.ranks); ++rank) {
    if (job.scan.ranks[rank].paused_until_ns) {
      const std::int64_t from = *start - job.clocks.offset(layout.ranks[rank].host, *start);
      const std::int64_t to = rounded(static_cast<double>(from) + duration);
      paused += static_cast<double>(time_paused(layout.process_of(rank), from, to));
    }
  }
  return rounded(duration - (paused / static_cast<double>(layout.ranks.size())));
}

std::vector<RankSummary> rank_summaries(const ScannedJob& job) {
  const Layout& layout = job.layout;
  std::vector<RankSummary> table;
  for (int index = 0; index < std::ssize(layout.ranks); ++index) {
    const Process& process = layout.process_of(index);
    table.push_back({.rank = layout.ranks[index].global,
                     .host = process.host,
                     .gpu = layout.gpu_fact_of(index, fact::kGpu),
                     .gpu_uuid = layout.gpu_fact_of(index, fact::kGpuUuid),
                     .gpu_bus_id = layout.gpu_fact_of(index, fact::kGpuBus),
                     .pid = process.pid,
                     .device = layout.ranks[index].device,
                     .exited = process.exited,
                     .ops = job.scan.ranks[index].ops,
                     .gpu_total_ns = job.scan.ranks[index].gpu_total_ns});
  }
  return table;
}

std::vector<CommunicatorSummary> communicator_summaries(const ScannedJob& job) {
  const Layout& layout = job.layout;
  std::vector<CommunicatorSummary> table;
  for (const ProcessGroup& group : layout.groups) {
    CommunicatorSummary row{.id = group.id,
                            .name = group.name,
                            .label = group.label,
                            .size = group.size,
                            .hosts = layout.hosts_of(layout.globals_of(group))};
    for (const int index : group.endpoints) {
      const EndpointScan& endpoint = job.scan.endpoints[index];
      row.ranks.push_back(layout.global_of_endpoint(index));
      row.created_by = row.created_by.empty() ? endpoint.created_by : row.created_by;
      keep_greatest(row.setup_ns, endpoint.setup_ns);
      keep_greatest(row.teardown_ns, endpoint.teardown_ns);
      row.ops += endpoint.ops;
      add_to(row.gpu_total_ns, endpoint.gpu_total_ns);
    }
    table.push_back(std::move(row));
  }
  return table;
}

std::vector<AllToAllStats> all_to_alls_of(const ScannedJob& job) {
  std::vector<AllToAllStats> table;
  for (const ProcessGroup& group : job.layout.groups) {
    AllToAllStats row{.comm = group.id, .comm_size = group.size};
    std::int64_t timed_bytes = 0;
    for (const int endpoint : group.endpoints) {
      const ExchangeTally& tally = job.scan.endpoints[endpoint].all_to_alls;
      row.calls += tally.calls;
      row.timed += tally.timed;
      row.uneven = row.uneven || tally.uneven;
      add_to(row.total_bytes, tally.bytes);
      add_to(row.gpu_total_ns, tally.gpu_ns);
      add_to(timed_bytes, tally.timed_bytes);
    }
    if (row.calls == 0) {
      continue;
    }
    row.mean_bytes = row.total_bytes / row.calls;
    if (row.gpu_total_ns > 0) {
      row.mean_ns = row.gpu_total_ns / row.timed;
      row.algbw_gbs = static_cast<double>(timed_bytes) / static_cast<double>(row.gpu_total_ns);
      row.busbw_gbs = *row.algbw_gbs * bus_factor(Op::all_to_all, group.size.value_or(0));
    }
    table.push_back(row);
  }
  std::ranges::stable_sort(table, std::greater{}, &AllToAllStats::gpu_total_ns);
  return table;
}

ByteMatrix byte_matrix_of(const ScannedJob& job) {
  const Layout& layout = job.layout;
  ByteMatrix matrix;
  if (layout.ranks.empty()) {
    return matrix;
  }
  const int ranks = std::max(layout.ranks_expected, layout.ranks.back().global + 1);
  matrix.ranks_per_cell = (ranks + kLongestMatrixSide - 1) / kLongestMatrixSide;
  const int side = (ranks + matrix.ranks_per_cell - 1) / matrix.ranks_per_cell;
  const auto route = [&](int from, std::optional<int> to, std::int64_t bytes) {
    if (!to) {
      add_to(matrix.unrouted_bytes, bytes);
    } else if (bytes > 0) {
      matrix.side = side;
      matrix.bytes.resize(static_cast<std::size_t>(side) * side);
      const int cell = (from / matrix.ranks_per_cell * side) + (*to / matrix.ranks_per_cell);
      add_to(matrix.bytes[cell], bytes);
    }
  };
  for (int index = 0; index < std::ssize(layout.endpoints); ++index) {
    const EndpointScan& endpoint = job.scan.endpoints[index];
    const ProcessGroup& group = layout.group_of(index);
    const int from = layout.global_of_endpoint(index);
    add_to(matrix.unrouted_bytes, endpoint.unrouted_bytes);
    for (const auto& [peer, traffic] : endpoint.peers) {
      route(from, layout.global_in(group, peer), traffic.bytes_sent);
    }
    if (endpoint.bytes_to_each > 0) {
      for (const int member : group.endpoints) {
        route(from, layout.global_of_endpoint(member), endpoint.bytes_to_each);
      }
      route(from, std::nullopt,
            rounded(static_cast<double>(endpoint.bytes_to_each) * group.missing()));
    }
  }
  return matrix;
}

}  // namespace nccltap::analysis
