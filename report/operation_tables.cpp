#include "report/operation_tables.h"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "report/comm_names.h"
#include "report/sentences/wording.h"
#include "report/tables.h"

namespace nccltap::report {
namespace {

using analysis::OperationStats;
using analysis::Result;
using analysis::SteadyCalls;

using Operations = std::vector<const OperationStats*>;

Operations operations_of(const Result& result, bool of_start_up) {
  Operations operations;
  for (const OperationStats& operation : result.operations) {
    if (operation.is_start_up() == of_start_up) {
      operations.push_back(&operation);
    }
  }
  return operations;
}

std::vector<Column> operation_columns(std::initializer_list<Column> more) {
  std::vector<Column> columns{{"Comm", Align::left}, {"Operation", Align::left}, {"Size"}};
  columns.insert(columns.end(), more);
  return columns;
}

// For those columns.
std::vector<Cell> operation_cells(const std::string& comm, const OperationStats& operation,
                                  std::initializer_list<Cell> more) {
  std::vector<Cell> cells{text_cell(comm), text_cell(operation.op), bytes_cell(operation.bytes)};
  if (operation.max_bytes && operation.max_bytes != operation.bytes) {
    cells.back().text = "≤" + bytes_text(*operation.max_bytes);
  }
  cells.insert(cells.end(), more);
  return cells;
}

Cell time_cell(const OperationStats& operation, std::int64_t analysis::TimeStats::*figure) {
  return operation.time ? duration_cell(*operation.time.*figure) : Cell{};
}

void add_times(const Result& result, bool of_start_up, std::size_t most_rows, Table& table) {
  using analysis::TimeStats;
  table.columns = operation_columns(
      {{"Calls"}, {"Total"}, {"Share"}, {"Min"}, {"Mean"}, {"p50"}, {"p99"}, {"Max"}});
  std::map<CommId, std::string> names = comm_names_of(result);
  const Operations operations = operations_of(result, of_start_up);
  for (const OperationStats* const one : leading(operations, most_rows, table)) {
    table.rows.push_back(operation_cells(
        names[one->comm.value_or(0)], *one,
        {count_cell(one->calls), total_cell(one->gpu_total_ns), share_cell(one->share_of_run),
         time_cell(*one, &TimeStats::min_ns), time_cell(*one, &TimeStats::mean_ns),
         time_cell(*one, &TimeStats::p50_ns), time_cell(*one, &TimeStats::p99_ns),
         time_cell(*one, &TimeStats::max_ns)}));
  }
}

// The same operation on communicators of one name and size, as in each tensor-parallel group.
struct LikeOperations {
  Operations members;
  std::int64_t calls = 0;

  // Weighted by calls. Empty unless some member has the figure.
  template <typename Figure>
  [[nodiscard]] std::optional<double> mean(const Figure& figure_of) const {
    double sum = 0;
    double weight = 0;
    for (const OperationStats* const member : members) {
      if (const auto figure = std::invoke(figure_of, *member)) {
        sum += static_cast<double>(*figure) * static_cast<double>(member->steady.calls);
        weight += static_cast<double>(member->steady.calls);
      }
    }
    return weight > 0 ? std::optional(sum / weight) : std::nullopt;
  }

  template <typename Number>
  [[nodiscard]] std::optional<double> steady(std::optional<Number> SteadyCalls::*figure) const {
    return mean([figure](const OperationStats& member) { return member.steady.*figure; });
  }
};

std::vector<LikeOperations> like_operations(const Result& result,
                                            std::map<CommId, std::string>& own_names) {
  using Likeness =
      std::tuple<std::string, std::optional<int>, std::string, std::optional<std::int64_t>>;
  std::map<Likeness, std::size_t> places;
  std::vector<LikeOperations> all;
  for (const OperationStats* const one : operations_of(result, false)) {
    const auto [place, is_new] = places.try_emplace(
        {own_names[one->comm.value_or(0)], one->comm_size, one->op, one->bytes}, all.size());
    LikeOperations& like = is_new ? all.emplace_back() : all[place->second];
    like.members.push_back(one);
    like.calls += one->steady.calls;
  }
  std::ranges::stable_sort(all, std::greater{}, [](const LikeOperations& like) {
    return std::pair(like.steady(&SteadyCalls::exposed_share), like.steady(&SteadyCalls::share));
  });
  return all;
}

}  // namespace

Table times_table(const Result& result, std::size_t most_rows) {
  Table table{.id = "operations",
              .title = "Operations",
              .caption = result.coverage.timed == 0
                             ? "Calls are over all ranks. None was timed."
                             : "Time on the GPU, waiting for peers included. Calls and Total are "
                               "over all ranks; Share is of the run."};
  add_times(result, false, most_rows, table);
  return table;
}

Table start_up_table(const Result& result, std::size_t most_rows) {
  Table table{.id = "start-up",
              .title = "Start-up calls",
              .caption = "Those that were made only before the steps had settled."};
  add_times(result, true, most_rows, table);
  return table;
}

Table bandwidth_table(const Result& result, std::size_t most_rows) {
  Table table{.id = "bandwidth",
              .title = "Wait, transfer and bandwidth",
              .caption =
                  "Means per call, and GB/s as in nccl-tests. Transfer begins when the last rank "
                  "arrives, so the busbw over it is what the network gave. It is left out where "
                  "the timing cannot resolve it.",
              .columns = operation_columns({{"Ranks"},
                                            {"Bytes"},
                                            {"Wait"},
                                            {"Transfer"},
                                            {"algbw"},
                                            {"busbw"},
                                            {"Transfer busbw"}})};
  const Operations operations = operations_of(result, false);
  const auto has_figures = [](const OperationStats* one) {
    return one->bytes || one->wait_mean_ns;
  };
  if (result.coverage.timed == 0 || std::ranges::none_of(operations, has_figures)) {
    return table;
  }
  std::map<CommId, std::string> names = comm_names_of(result);
  for (const OperationStats* const one : leading(operations, most_rows, table)) {
    table.rows.push_back(operation_cells(
        names[one->comm.value_or(0)], *one,
        {index_cell(one->comm_size), one->bytes ? bytes_cell(one->total_bytes) : Cell{},
         duration_cell(one->wait_mean_ns), duration_cell(one->transfer_mean_ns),
         number_cell(one->algbw_gbs), number_cell(one->busbw_gbs),
         number_cell(one->transfer_busbw_gbs)}));
  }
  return table;
}

Table key_operations_table(const Result& result, std::size_t most_rows) {
  Table table{
      .title = "The operations that matter most",
      .columns = operation_columns(
          {{"Calls"}, {"Mean"}, {"Transfer"}, {"Its busbw, GB/s"}, {"Of the time"}, {"Exposed"}})};
  std::map<CommId, std::string> names = comm_names_of(result);
  std::map<CommId, std::string> own_names;
  for (const analysis::CommunicatorSummary& comm : result.communicators) {
    own_names[comm.id] = comm.label.own_name;
  }
  std::vector<LikeOperations> all = like_operations(result, own_names);
  all.resize(std::min(all.size(), most_rows));
  for (const LikeOperations& like : all) {
    const OperationStats& first = *like.members.front();
    std::string comm = names[first.comm.value_or(0)];
    if (like.members.size() > 1) {
      const std::string& own = own_names[first.comm.value_or(0)];
      comm = std::to_string(like.members.size()) + " × " +
             (own.empty() ? count_text(first.comm_size.value_or(0), "rank") : own);
    }
    const std::optional<double> mean_ns = like.steady(&SteadyCalls::mean_ns);
    // Otherwise only calls of the start-up have it, as beside a graph's replays.
    const auto if_timed = [&](std::optional<double> figure) {
      return mean_ns ? figure : std::nullopt;
    };
    table.rows.push_back(
        operation_cells(comm, first,
                        {count_cell(like.calls), duration_cell(mean_ns),
                         duration_cell(if_timed(like.mean(&OperationStats::transfer_mean_ns))),
                         number_cell(if_timed(like.mean(&OperationStats::transfer_busbw_gbs))),
                         share_cell(like.steady(&SteadyCalls::share)),
                         share_cell(like.steady(&SteadyCalls::exposed_share))}));
  }
  table.drop_empty_columns();
  return table;
}

}  // namespace nccltap::report
