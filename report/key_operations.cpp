#include "report/key_operations.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/numbers/arithmetic.h"
#include "report/comm_names.h"
#include "report/operation_tables.h"

namespace nccltap::report {
namespace {

using analysis::OperationStats;
using analysis::SteadyCalls;

// The job called it once, however many sends and receives that made.
OperationStats as_one_operation(const analysis::AllToAllStats& exchange,
                                const std::vector<OperationStats>& parts) {
  OperationStats whole{.comm = exchange.comm,
                       .comm_size = exchange.comm_size,
                       .op = std::string(name_of(Op::all_to_all)),
                       .bytes = exchange.mean_bytes,
                       .transfer_mean_ns = exchange.transfer_mean_ns,
                       .transfer_busbw_gbs = exchange.transfer_busbw_gbs};
  const auto add = [](std::optional<double>& sum, std::optional<double> more) {
    sum = more ? sum.value_or(0) + *more : sum;
  };
  double all_parts = 0;
  double steady_parts = 0;
  std::optional<double> steady_ns;
  for (const OperationStats& part : parts) {
    all_parts += static_cast<double>(part.calls);
    steady_parts += static_cast<double>(part.steady.calls);
    if (part.steady.mean_ns) {
      add(steady_ns,
          static_cast<double>(*part.steady.mean_ns) * static_cast<double>(part.steady.calls));
    }
    add(whole.steady.share, part.steady.share);
    add(whole.steady.exposed_share, part.steady.exposed_share);
  }
  whole.steady.calls =
      analysis::rounded(static_cast<double>(exchange.calls) * steady_parts / all_parts);
  if (steady_ns) {
    whole.steady.mean_ns = analysis::rounded(*steady_ns / static_cast<double>(whole.steady.calls));
  }
  return whole;
}

std::vector<OperationStats> operations_as_called(const analysis::Result& result) {
  std::vector<OperationStats> operations;
  std::map<CommId, std::vector<OperationStats>> transfers;
  for (const OperationStats& one : result.operations) {
    (one.kind == Kind::p2p ? transfers[one.comm.value_or(0)] : operations).push_back(one);
  }
  for (const analysis::AllToAllStats& exchange : result.all_to_alls) {
    std::vector<OperationStats>& parts = transfers[exchange.comm];
    double parts_ns = 0;
    for (const OperationStats& part : parts) {
      parts_ns += static_cast<double>(part.gpu_total_ns);
    }
    // Otherwise the communicator has other transfers too, which cannot be told from these.
    constexpr double kNearlyAll = 0.95;
    if (!parts.empty() && static_cast<double>(exchange.gpu_total_ns) >= kNearlyAll * parts_ns) {
      operations.push_back(as_one_operation(exchange, std::exchange(parts, {})));
    }
  }
  for (const auto& [comm, parts] : transfers) {
    operations.insert(operations.end(), parts.begin(), parts.end());
  }
  std::erase_if(operations, std::mem_fn(&OperationStats::is_start_up));
  return operations;
}

// The same operation on communicators of one name and size, as in each tensor-parallel group.
struct LikeOperations {
  std::vector<OperationStats> members;
  std::int64_t calls = 0;

  // Weighted by calls. Empty unless some member has the figure.
  template <typename Figure>
  [[nodiscard]] std::optional<double> mean(const Figure& figure_of) const {
    double sum = 0;
    double weight = 0;
    for (const OperationStats& member : members) {
      // Without that, only calls of the start-up were timed, as beside a graph's replays.
      if (const auto figure = std::invoke(figure_of, member); figure && member.steady.mean_ns) {
        sum += static_cast<double>(*figure) * static_cast<double>(member.steady.calls);
        weight += static_cast<double>(member.steady.calls);
      }
    }
    return weight > 0 ? std::optional(sum / weight) : std::nullopt;
  }

  template <typename Number>
  [[nodiscard]] std::optional<double> steady(std::optional<Number> SteadyCalls::*figure) const {
    return mean([figure](const OperationStats& member) { return member.steady.*figure; });
  }
};

std::vector<LikeOperations> like_operations(const analysis::Result& result,
                                            std::map<CommId, std::string>& own_names) {
  std::map<std::tuple<std::string, std::optional<int>, std::string, std::string>, std::size_t>
      places;
  std::vector<LikeOperations> all;
  for (OperationStats& one : operations_as_called(result)) {
    const auto [place, is_new] = places.try_emplace(
        {own_names[one.comm.value_or(0)], one.comm_size, one.op, size_cell(one).text}, all.size());
    LikeOperations& like = is_new ? all.emplace_back() : all[place->second];
    like.calls += one.steady.calls;
    like.members.push_back(std::move(one));
  }
  std::ranges::stable_sort(all, std::greater{}, [](const LikeOperations& like) {
    return std::pair(like.steady(&SteadyCalls::exposed_share), like.steady(&SteadyCalls::share));
  });
  return all;
}

}  // namespace

Table key_operations_table(const analysis::Result& result, std::size_t most_rows) {
  Table table{.title = "The operations that matter most",
              .columns = {{"Comm", Align::left},
                          {"Operation", Align::left},
                          {"Size"},
                          {"Calls"},
                          {"Mean"},
                          {"Transfer"},
                          {"Bus GB/s"},
                          {"Share"},
                          {"Exposed"}}};
  std::map<CommId, std::string> names = comm_names_of(result);
  std::map<CommId, std::string> own_names;
  for (const analysis::CommunicatorSummary& comm : result.communicators) {
    own_names[comm.id] = comm.label.own_name;
  }
  std::vector<LikeOperations> all = like_operations(result, own_names);
  all.resize(std::min(all.size(), most_rows));
  for (const LikeOperations& like : all) {
    const OperationStats& first = like.members.front();
    const std::string& own_name = own_names[first.comm.value_or(0)];
    std::string comm = names[first.comm.value_or(0)];
    if (like.members.size() > 1) {
      comm = fmt::format("{} {} {}", like.members.size(), own_name.empty() ? "like" : "×",
                         own_name.empty() ? comm : own_name);
    }
    table.rows.push_back({text_cell(comm), text_cell(first.op), size_cell(first),
                          count_cell(like.calls), duration_cell(like.steady(&SteadyCalls::mean_ns)),
                          duration_cell(like.mean(&OperationStats::transfer_mean_ns)),
                          number_cell(like.mean(&OperationStats::transfer_busbw_gbs)),
                          share_cell(like.steady(&SteadyCalls::share)),
                          share_cell(like.steady(&SteadyCalls::exposed_share))});
  }
  table.drop_empty_columns();
  return table;
}

}  // namespace nccltap::report
